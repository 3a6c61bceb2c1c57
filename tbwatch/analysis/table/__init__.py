"""A table of runs, as the page, `tbwatch ls` and `tbwatch.runs` show it."""

from tbwatch.analysis.table.columns import Column, Columns, TableError
from tbwatch.analysis.table.filters import Filter
from tbwatch.analysis.table.groups import Group, Summary, grouped, sorted_groups
from tbwatch.analysis.table.keys import default_keys, differing_keys, spelt
from tbwatch.analysis.table.order import by_name, sorted_rows
from tbwatch.analysis.table.results import best_end, default_tags
from tbwatch.analysis.table.rows import Figures, Row

__all__ = [
    "Column", "Columns", "Figures", "Filter", "Group", "Row", "Summary", "TableError", "best_end", "by_name",
    "default_keys", "default_tags", "differing_keys", "grouped", "sorted_groups", "sorted_rows", "spelt",
]  # fmt: skip
