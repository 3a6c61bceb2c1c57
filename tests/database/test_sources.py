"""Globs in SQL match what they do in Python."""

from contextlib import closing
from fnmatch import fnmatchcase

from tbwatch.database import catalog, locate
from tbwatch.database.sources import matched_by
from tbwatch.database.write import write
from tests.support.reports import typed, verdict

SOURCES = [
    "a", "a/", "a/b", "a/b/c", "a0", "a.", "A/b", "ab/c", "a/\0", "a/\U0010ffffz", "a\0/b", "a␀/b", "é/b",
    "a~", "a~b", "a\x7f", "%/b", "_/b", "'/b", "team7/x", "team150/x",
]  # fmt: skip
GLOBS = [
    [], ["a"], ["a/*"], ["a*"], ["a~*"], ["*/b"], ["a/?"], ["[aA]/b"], ["é/*"], ["a␀*"],
    ["%/*", "_/*", "'/*"], ["a/b/*", "a?"],
    [f"team{number}/*" for number in range(300)], [f"team{number}/x" for number in range(300)],
]  # fmt: skip


def test_the_store_lists_the_sources_that_globs_match(database):
    with closing(locate(database).connect()) as db:
        write(db, [], report=typed(*(verdict(source=source) for source in SOURCES)))
        for globs in GLOBS:
            with db.reading():
                found = {each.source for each in catalog.sources(db, matched_by(db, globs), 99, 0)}
            assert found == {each for each in SOURCES if any(fnmatchcase(each, glob) for glob in globs)}, (
                globs
            )
