"""What each format has added to the tables of `schema`. A new store gets them all, and an old one the rest.

For a new format, add a function to `ADDITIONS`, and raise both dialects' versions.
"""

from collections.abc import Callable

import structlog

from tbwatch.common import pulse
from tbwatch.database import extremes, run_views, steps
from tbwatch.database.connection import Connection
from tbwatch.database.files import sort_key
from tbwatch.database.schema import statements

log = structlog.get_logger()


def _verdicts(db: Connection) -> None:
    sql = db.dialect
    text, number, integer, real = (
        f"{kind} NOT NULL" for kind in (sql.text, "INTEGER", sql.integer, sql.real)
    )
    db.extend(
        statements(f"""
ALTER TABLE tbwatch_files ADD COLUMN sort_key {sql.text};
CREATE TABLE tbwatch_reporters (
    watcher {sql.text} PRIMARY KEY, valid_for {real}, valid_until {real},
    is_watching {number}, is_gone {number}
){sql.clustered};
CREATE INDEX tbwatch_reporters_awaited ON tbwatch_reporters (valid_until) WHERE is_gone = 0;
CREATE TABLE tbwatch_verdicts (
    run_id {number}, watcher {text}, nth {integer}, state {text}, reason {text}, host {text},
    step {sql.integer}, json {text}, PRIMARY KEY (run_id, watcher)
);
CREATE INDEX tbwatch_verdicts_running ON tbwatch_verdicts (watcher) WHERE state = 'running';
CREATE TABLE tbwatch_shown (run_id INTEGER PRIMARY KEY, watcher {text}, heir {text}, told {sql.text});
CREATE TABLE tbwatch_incidents (
    run_id {number}, kind {text}, step {integer}, tag {text}, message {text}, wall_time {sql.real},
    is_news {number}, PRIMARY KEY (run_id, kind, step)
);
CREATE TABLE tbwatch_notices (
    number {sql.integer} PRIMARY KEY, id {text} UNIQUE, happened {real}, json {text}
);
CREATE TABLE tbwatch_recipients (
    recipient {sql.text} PRIMARY KEY, since {real}, last_notice {integer}, last_item {integer},
    sender {sql.text}, sends_until {sql.real}
){sql.clustered};
CREATE TABLE tbwatch_outbox (
    recipient {text}, number {integer}, item {text}, PRIMARY KEY (recipient, number)
)""")
    )
    files = db.rows("SELECT name, run_id, number FROM tbwatch_files")
    update = "UPDATE tbwatch_files SET sort_key = ? WHERE run_id = ? AND number = ?"
    db.change_each(update, ((sort_key(name), *key) for name, *key in files))


def _hparams_and_figures(db: Connection) -> None:
    sql = db.dialect
    db.extend(
        statements(f"""
ALTER TABLE tbwatch_runs ADD COLUMN kept_step {sql.integer};
ALTER TABLE tbwatch_series ADD COLUMN top_value {sql.value};
ALTER TABLE tbwatch_series ADD COLUMN lowest {sql.value};
ALTER TABLE tbwatch_series ADD COLUMN highest {sql.value};
CREATE TABLE tbwatch_hparams (
    run_id INTEGER PRIMARY KEY, digest {sql.integer} NOT NULL, size INTEGER NOT NULL, json {sql.text} NOT NULL
);
CREATE TABLE tbwatch_folders (
    run_id INTEGER NOT NULL, nth INTEGER NOT NULL, folder {sql.text} NOT NULL, PRIMARY KEY (run_id, nth)
){sql.clustered};
CREATE INDEX tbwatch_folders_by_name ON tbwatch_folders {sql.by_text} (folder)""")
    )
    is_rolled = "EXISTS (SELECT 1 FROM tbwatch_rollups WHERE series_id = tbwatch_series.id)"
    db.change(f"""
        UPDATE tbwatch_series SET
            top_value = (SELECT value FROM tbwatch_curve WHERE series_id = tbwatch_series.id AND step = top),
            (lowest, highest) = (
                SELECT {extremes.MIN_AND_MAX} FROM tbwatch_curve
                WHERE series_id = tbwatch_series.id AND NOT {is_rolled}
            )
    """)
    for (series_id,) in db.rows(f"SELECT id FROM tbwatch_series WHERE {is_rolled}"):
        pulse.still_working()
        update = "UPDATE tbwatch_series SET lowest = ?, highest = ? WHERE id = ?"
        db.change(update, *extremes.of_curve(db, series_id), series_id)
    steps.keep(db, [run_id for (run_id,) in db.rows("SELECT id FROM tbwatch_runs")])


ADDITIONS: list[Callable[[Connection], None]] = [_verdicts, _hparams_and_figures]


def add_last(db: Connection, count: int) -> None:
    """That many additions, and the present form of the views on them."""
    for add in ADDITIONS[-count:]:
        add(db)
    for name, query in run_views.views(db.dialect).items():
        _put_view(db, name, query)


def _put_view(db: Connection, name: str, query: str) -> None:
    """Its name is a common word, which the database's owner may have used first."""
    spare = f"tbwatch_{name}_view"
    if own := next((each for each in (spare, name) if run_views.TABLES[name] in db.view_query(each)), None):
        db.replace_view(own, query)
        return
    db.extend([f"CREATE VIEW {spare if (is_taken := db.is_taken(name)) else name} AS {query}"])
    if is_taken:
        message = f"The database has a `{name}` of its own, which stays. tbwatch's view is `{spare}`."
        log.warning("view_renamed", message=message)
