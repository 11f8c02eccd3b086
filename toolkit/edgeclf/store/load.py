"""Writing predictions: all of a bundle's rows in one transaction."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Table, delete, insert, select, update

from edgeclf.data.dataset import Images, Split
from edgeclf.data.splits import image_keys
from edgeclf.errors import InputError, valid_text
from edgeclf.progress import Advance, progress, say
from edgeclf.store import schema, views
from edgeclf.store.database import connect, describe_url, is_sqlite

_CELLS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Model:
    """`kind` is `baseline`, `int8` or `float`. `probabilities` maps images to (count, classes)."""

    kind: str
    sha256: str
    probabilities: Callable[[Images], NDArray[np.float32]]


@dataclass(frozen=True)
class Loaded:
    """`shown` is the model in the views. `replaced` says whether the bundle was there before."""

    database: str
    models: tuple[str, ...]
    shown: str
    images: int
    replaced: bool


def store_predictions(
    url: str, bundle: str, classes: Sequence[str], test: Split, models: Sequence[Model]
) -> Loaded:
    """Replace everything stored under the name `bundle`, and show the last of `models`."""
    if not bundle or ":" in bundle:
        raise InputError(f"{bundle!r} cannot name a model; give a --name with no colon in it.")
    if not len(test):
        raise InputError("There are no test images to store; check --data.")
    if len(classes) > views.MAX_CLASS_COLUMNS:
        say(f"Above {views.MAX_CLASS_COLUMNS:,} classes, the views have no column for each class.")
    keys = _distinct_keys(test.images)
    with connect(url, write=True, create=True) as connection, _change(connection):
        stored = connection.execute(select(schema.models)).all()
        old = [row for row in stored if row.bundle == bundle]
        reusable = {
            row.kind: row.model_id
            for row in old
            if [c.name for c in schema.read_classes(connection, row.model_id)] == list(classes)
        }
        for table in (schema.models, schema.classes, schema.results, schema.probabilities):
            for row in old:
                connection.execute(delete(table).where(table.c.model_id == row.model_id))

        first_unused = max((row.model_id for row in stored), default=0) + 1
        with progress("Storing predictions", len(test) * len(models)) as advance:
            for unused, model in enumerate(models, first_unused):
                model_id = reusable.get(model.kind, unused)
                _insert_model(connection, model_id, bundle, model, classes)
                _insert_rows(connection, model_id, model, len(classes), test, keys, advance)
        connection.execute(update(schema.state).values(shown_model_id=model_id))
    names = tuple(f"{bundle}:{model.kind}" for model in models)
    return Loaded(describe_url(url), names, names[-1], len(test), bool(old))


def show_model(url: str, name: str) -> str:
    """Make the views show a stored model, and return its full name."""
    with connect(url, write=True) as connection:
        schema.find_model(connection, name)
        with _change(connection):
            model = schema.find_model(connection, name)
            connection.execute(update(schema.state).values(shown_model_id=model.model_id))
    return schema.model_name(model)


@contextmanager
def _change(connection: Connection) -> Iterator[None]:
    """One transaction, for one writer at a time, and then the views.

    A server commits at any DDL, so there it all happens before and after the transaction.
    """
    missing = schema.check_tables(connection)
    views.check_views(connection)
    schema.create_tables(connection, missing)
    on_server = not is_sqlite(connection)
    if on_server:
        views.update_views(connection)  # A missing privilege must show before any row changes.
        connection.commit()
    before = connection.scalar(select(schema.state.c.shown_model_id).with_for_update())
    yield
    if not on_server:
        views.update_views(connection)
    moved = connection.scalar(select(schema.state.c.shown_model_id)) != before
    connection.commit()
    if on_server and moved:
        views.update_views(connection)


def _distinct_keys(images: Images) -> NDArray[np.int64]:
    """A number for each image, whatever its position, that fits BIGINT. Copies count upwards."""
    keys = (image_keys(images) >> 2).astype(np.int64)
    order = np.argsort(keys, kind="stable")
    keys[order] += np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return keys


def _insert_model(
    connection: Connection, model_id: int, bundle: str, model: Model, classes: Sequence[str]
) -> None:
    now = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S")
    connection.execute(
        insert(schema.models).values((model_id, bundle, model.kind, model.sha256, now))
    )
    columns = views.column_names(classes)
    _insert(connection, schema.classes, model_id, range(len(classes)), classes, columns)


def _insert_rows(
    connection: Connection,
    model_id: int,
    model: Model,
    class_count: int,
    test: Split,
    keys: NDArray[np.int64],
    advance: Advance,
) -> None:
    step = max(1, _CELLS_AT_ONCE // class_count)
    for start in range(0, len(test), step):
        part = slice(start, start + step)
        scores = model.probabilities(test.images[part])
        if scores.shape[1] != class_count or not np.isfinite(scores).all():
            raise InputError(
                f"The {model.kind} model does not give {class_count} finite scores an image; "
                "`edgeclf verify` says more."
            )
        ids = np.arange(start, start + len(scores))
        results = ids, test.labels[part], scores.argmax(1), scores.max(1), keys[part]
        files = list(map(valid_text, test.files[part])) if test.files else [None] * len(ids)
        _insert(connection, schema.results, model_id, *(a.tolist() for a in results), files)
        _insert_scores(connection, model_id, start, scores)
        advance(len(ids))


def _insert_scores(
    connection: Connection, model_id: int, first_id: int, scores: NDArray[np.float32]
) -> None:
    rows, class_ids = np.indices(scores.shape)
    columns = [array.ravel().tolist() for array in (first_id + rows, class_ids, scores)]
    if is_sqlite(connection):
        return _insert(connection, schema.probabilities, model_id, *columns)
    # These are all numbers, and PyMySQL would spend most of a load escaping them.
    values = ",".join(f"({model_id},{i},{c},{p!r})" for i, c, p in zip(*columns, strict=True))
    connection.exec_driver_sql(f"{_insert_into(schema.probabilities)} {values}")


def _insert(connection: Connection, table: Table, model_id: int, *columns: Sequence[Any]) -> None:
    """Tuples go straight to the driver, which is several times faster than a dict a row."""
    marks = ", ".join(["?" if is_sqlite(connection) else "%s"] * len(table.columns))
    connection.exec_driver_sql(
        f"{_insert_into(table)} ({marks})",
        list(zip([model_id] * len(columns[0]), *columns, strict=True)),
    )


def _insert_into(table: Table) -> str:
    return f"INSERT INTO {table.name} ({', '.join(table.columns.keys())}) VALUES"
