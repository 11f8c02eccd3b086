"""The tables, which hold any models and classes, and the check that they are edgeclf's own.

There are no foreign keys, and each table's only unique key is its primary key, which SingleStore
takes as the shard key.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    Integer,
    MetaData,
    Row,
    Table,
    Text,
    insert,
    inspect,
    select,
)
from sqlalchemy.schema import CreateTable

from edgeclf.errors import InputError

FORMAT_VERSION = 1
BASELINE = "baseline"

_metadata = MetaData()


def _table(name: str, keys: tuple[str, ...], /, **columns: Any) -> Table:
    return Table(
        name,
        _metadata,
        *(Column(key, Integer, primary_key=True, autoincrement=False) for key in keys),
        *(Column(column, kind) for column, kind in columns.items()),
        sqlite_with_rowid=False,
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )


state = _table("edgeclf_state", ("id",), format_version=Integer, shown_model_id=Integer)
models = _table(
    "edgeclf_models", ("model_id",), bundle=Text, kind=Text, sha256=Text, loaded_utc=Text
)
classes = _table("edgeclf_classes", ("model_id", "class_id"), name=Text, column_name=Text)
results = _table(
    "edgeclf_results",
    ("model_id", "id"),
    label_id=Integer,
    predicted_id=Integer,
    max_prob=Double,
    image_key=BigInteger,
    file=Text,
)
probabilities = _table("edgeclf_probabilities", ("model_id", "id", "class_id"), probability=Double)


def existing_names(connection: Connection) -> tuple[dict[str, str], dict[str, str]]:
    """Tables and views by their lower-case names, since the database may ignore case."""
    inspector = inspect(connection)
    return (
        {name.lower(): name for name in inspector.get_table_names()},
        {name.lower(): name for name in inspector.get_view_names()},
    )


def not_ours(name: str) -> InputError:
    return InputError(
        f"The database has a table or view named {name} that edgeclf did not create; "
        "rename it, or give --url another database."
    )


def check_tables(connection: Connection) -> list[Table]:
    """Refuse a newer format or a stranger under one of our names. Return the missing tables."""
    tables, views = existing_names(connection)
    inspector = inspect(connection)
    for name, table in _metadata.tables.items():
        if name in views:
            raise not_ours(name)
        if name in tables:
            found = {column["name"] for column in inspector.get_columns(tables[name])}
            if table is state and "format_version" in found:
                _check_version(connection)
            if not found >= set(table.columns.keys()):
                raise not_ours(name)
    return [table for name, table in _metadata.tables.items() if name not in tables]


def _check_version(connection: Connection) -> None:
    version = connection.scalar(select(state.c.format_version))
    if version not in (None, FORMAT_VERSION):
        raise InputError(
            f"The database has format version {version}, and this edgeclf reads up to "
            f"{FORMAT_VERSION}: upgrade edgeclf."
        )


def create_tables(connection: Connection, missing: list[Table]) -> None:
    """Safe to repeat after an interruption, or beside another load that does the same."""
    for table in missing:
        connection.execute(CreateTable(table, if_not_exists=True))
    connection.execute(
        insert(state)
        .values(id=1, format_version=FORMAT_VERSION)
        .prefix_with("OR IGNORE", dialect="sqlite")
        .prefix_with("IGNORE", dialect="mysql")
    )


def model_name(model: Row[Any]) -> str:
    return f"{model.bundle}:{model.kind}"


def find_model(connection: Connection, name: str | None) -> Row[Any]:
    """`BUNDLE:KIND`; `BUNDLE` for its exported model; or None for the one that the views show."""
    stored = [] if check_tables(connection) else connection.execute(select(models)).all()
    if not stored:
        raise InputError("The database holds no predictions; run `edgeclf db load`.")
    shown = connection.scalar(select(state.c.shown_model_id))
    for model in stored:
        exported = model.bundle == name and model.kind != BASELINE
        if exported or model_name(model) == name or (name is None and model.model_id == shown):
            return model
    known = ", ".join(sorted(map(model_name, stored)))
    raise InputError(f"The database has no model {name or 'chosen'}; it holds {known}.")


def read_classes(connection: Connection, model_id: int | None) -> list[Row[Any]]:
    query = select(classes).where(classes.c.model_id == model_id).order_by(classes.c.class_id)
    return list(connection.execute(query))
