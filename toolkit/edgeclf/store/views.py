"""`predictions` and `predictions_with_max`: one model, with a column for each class.

A view names its model by id, and an id never outlives its class list. So a view that an
interruption left behind shows the earlier model or nothing, never figures under the wrong class.
"""

import re
import unicodedata
from collections.abc import Sequence

from sqlalchemy import Connection, inspect, select
from sqlalchemy.exc import OperationalError

from edgeclf.store.database import is_sqlite
from edgeclf.store.schema import existing_names, not_ours, read_classes, state

PLAIN, WITH_MAX = "predictions", "predictions_with_max"
MAX_CLASS_COLUMNS = 1_990  # SQLite allows 2,000 columns.
_MAX_STEM = 48  # MySQL allows 64 characters, and a number may follow.
_FIXED_COLUMNS = ("id", "label", "max_prob", "predicted_class")
_MARK = "written_by_edgeclf"  # A table alias: the one kind of mark that every server keeps.


def column_names(classes: Sequence[str]) -> list[str]:
    """`T-shirt/top` becomes `t_shirt_top`. No two are alike, even without case or accents."""
    taken = set(map(_folded, _FIXED_COLUMNS))
    names = []
    for index, name in enumerate(classes):
        kept = (c if _in_identifiers(c) else " " for c in unicodedata.normalize("NFKC", name))
        column = "_".join("".join(kept).lower().split())[:_MAX_STEM]
        if not column[:1].isalpha():
            column = f"class_{column or index}"
        if _folded(column) in taken:
            column = f"{column}_{index}"
        while _folded(column) in taken:
            column = re.sub(r"\d+$", lambda number: str(int(number[0]) + 1), column)
        taken.add(_folded(column))
        names.append(column)
    return names


def _in_identifiers(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN" and ord(character) <= 0xFFFF


def _folded(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name.upper())
    return "".join(c for c in letters if not unicodedata.combining(c))


def check_views(connection: Connection) -> set[str]:
    """Refuse a stranger under either name. Return the views that exist."""
    tables, views = existing_names(connection)
    definition = inspect(connection).get_view_definition
    for name in (PLAIN, WITH_MAX):
        if name in tables or (name in views and _MARK not in definition(views[name])):
            raise not_ours(name)
    return {PLAIN, WITH_MAX} & set(views.values())


def update_views(connection: Connection) -> None:
    """Point both views at the shown model. On a server, this commits."""
    while True:
        shown = connection.scalar(select(state.c.shown_model_id))
        columns = [row.column_name for row in read_classes(connection, shown)]
        for view in (PLAIN, WITH_MAX):
            query = _select(connection, shown or 0, columns, with_max=view == WITH_MAX)
            _define(connection, view, query)
        # DDL holds no row lock, so another load may have finished meanwhile.
        if connection.scalar(select(state.c.shown_model_id)) == shown:
            return


def _define(connection: Connection, view: str, query: str) -> None:
    run = connection.exec_driver_sql
    if view not in check_views(connection):
        try:
            run(f"CREATE VIEW {view} AS {query}")
        except OperationalError:
            if view not in check_views(connection):  # Otherwise another load was quicker.
                raise
    elif is_sqlite(connection):
        run(f"DROP VIEW {view}")
        run(f"CREATE VIEW {view} AS {query}")
    else:
        try:
            run(f"ALTER VIEW {view} AS {query}")  # SingleStore has no CREATE OR REPLACE VIEW.
        except OperationalError:  # MySQL lets another user alter a view only by taking it over.
            run(f"ALTER DEFINER = CURRENT_USER VIEW {view} AS {query}")


def _select(connection: Connection, model_id: int, columns: list[str], with_max: bool) -> str:
    def name_of(class_id: str) -> str:
        return (
            "(SELECT MAX(c.name) FROM edgeclf_classes c "
            f"WHERE c.model_id = {_MARK}.model_id AND c.class_id = {_MARK}.{class_id})"
        )

    quote = connection.dialect.identifier_preparer.quote_identifier
    fields = [f"{_MARK}.id AS id", f"{name_of('label_id')} AS label"]
    # One key look-up a cell, and only for the cells asked for. GROUP BY would take classes² a row.
    fields += [
        f"(SELECT MAX(p.probability) FROM edgeclf_probabilities p WHERE p.class_id = {index} "
        f"AND p.model_id = {_MARK}.model_id AND p.id = {_MARK}.id) AS {quote(column)}"
        for index, column in enumerate(columns if len(columns) <= MAX_CLASS_COLUMNS else ())
    ]
    if with_max:
        fields += [f"{_MARK}.max_prob AS max_prob", f"{name_of('predicted_id')} AS predicted_class"]
    return (
        f"SELECT {', '.join(fields)} FROM edgeclf_results {_MARK} "
        f"WHERE {_MARK}.model_id = {model_id}"
    )
