"""What happens to each new connection: the tables are checked, and made or upgraded if need be."""

import uuid

from tbwatch.common.database import NewerDatabase, UnusableDatabase, check_meta
from tbwatch.database import additions, schema, upgrade
from tbwatch.database.connection import Connection
from tbwatch.errors import ConfigError


def identify(db: Connection, *, must_exist: bool) -> bool:
    """Changes nothing. False if the database has no tables of tbwatch."""
    with db.transaction(writes=False):
        if not db.has_table("tbwatch_meta"):
            if must_exist:
                raise UnusableDatabase("has no tables of tbwatch")
            return False
        db.id, db.version = check_meta(db.meta(), schema.KIND, db.dialect.version)
    if db.version < upgrade.first_version(db):
        raise UnusableDatabase(f"has format {db.version}, which no release of tbwatch wrote")
    return True


def bring_up_to_date(db: Connection, target: str, *, has_tables: bool) -> None:
    if not has_tables:
        with db.transaction(writes=True):
            db.lock_schema()
            if not db.has_table("tbwatch_meta"):  # Another process may have been quicker.
                _create(db)
        identify(db, must_exist=True)
    upgrade.finish(db, target)


def refusal(target: str, error: UnusableDatabase, remedy: str, noun: str) -> ConfigError:
    remedy = "Upgrade tbwatch" if isinstance(error, NewerDatabase) else remedy
    return ConfigError(f"{target} {error}. {remedy}, or name another {noun}.")


def _create(db: Connection) -> None:
    for statement in (*schema.statements(db.dialect.first_tables), *schema.tables(db.dialect)):
        db.change(statement)
    for name, query in schema.views(db.dialect).items():
        db.change(f"CREATE VIEW {name} AS {query}")
    additions.add_last(db, len(additions.ADDITIONS))
    meta = {"kind": schema.KIND, "version": str(db.dialect.version), "id": uuid.uuid4().hex}
    db.change_each("INSERT INTO tbwatch_meta VALUES (?, ?)", meta.items())
    db.is_new = True
