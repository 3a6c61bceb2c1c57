"""What each format has added to the tables of `schema`. A new store gets them all, and an old one the rest.

For a new format, add a function to the list at the end, and raise both dialects' versions.
"""

from collections.abc import Callable

import structlog

from tbwatch.database import run_views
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
    _add_views(db, run_views.views(sql))


def _add_views(db: Connection, views: dict[str, str]) -> None:
    """Their names are common words, which the database's owner may have used first."""
    for name, query in views.items():
        own = f"tbwatch_{name}_view" if db.is_taken(name) else name
        db.extend([f"CREATE VIEW {own} AS {query}"])
        if own != name:
            message = f"The database has a `{name}` of its own, which stays. tbwatch's view is `{own}`."
            log.warning("view_renamed", message=message)


ADDITIONS: list[Callable[[Connection], None]] = [_verdicts]
