"""Store a bundle's predictions, and ask questions of them."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, text

from edgeclf.bundle import Bundle, sha256
from edgeclf.data.dataset import Dataset
from edgeclf.errors import InputError
from edgeclf.store import schema
from edgeclf.store.database import DEFAULT_URL, connect
from edgeclf.store.load import Loaded, Model, store_predictions
from edgeclf.store.queries import PAIRS, Query, find_query


@dataclass(frozen=True)
class Answer:
    """`models` names the model asked about, after the one that it is compared with, if any."""

    models: tuple[str, ...]
    columns: tuple[str, ...]
    rows: tuple[tuple[Any, ...], ...]


def load_bundle(
    bundle: Bundle,
    url: str = DEFAULT_URL,
    *,
    data: str | Dataset | None = None,
    name: str | None = None,
) -> Loaded:
    """Store what the baseline and the exported `.tflite` predict for every test image.

    They replace whatever was stored under `name`, by default the name of the bundle's folder.
    """
    from edgeclf.data.provenance import recorded_dataset
    from edgeclf.runtimes.runner import open_runner

    manifest = bundle.manifest
    if not isinstance(data, Dataset):
        data = recorded_dataset(manifest, bundle.folder, data, test_only=True)
    models = [
        Model(kind, sha256(file), open_runner(file, manifest.input).probabilities)
        for kind, file in ((schema.BASELINE, bundle.baseline), (manifest.precision, bundle.tflite))
    ]
    name = bundle.folder.resolve().name if name is None else name
    return store_predictions(url, name, manifest.labels, data.test, models)


def run_query(
    name: str,
    url: str = DEFAULT_URL,
    *,
    model: str | None = None,
    against: str | None = None,
    class_name: str | None = None,
    limit: int | None = None,
    threshold: float | None = None,
) -> Answer:
    """Run a query of `queries.QUERIES` on `model`, by default the one that the views show.

    A comparison is with `against`, by default that model's baseline, on the images both have.
    """
    query = find_query(name)
    for option, value in (("against", against), ("class", class_name), ("threshold", threshold)):
        if value is not None and not query.takes(option):
            raise InputError(f"The query {query.name} takes no --{option}.")
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"--threshold is {threshold}; expected a probability from 0 to 1.")
    with connect(url) as connection:
        chosen = schema.find_model(connection, model)
        classes = schema.read_classes(connection, chosen.model_id)
        names = [schema.model_name(chosen)] if query.takes("model") else []
        parameters = {
            "model": chosen.model_id,
            "limit": query.limit if limit is None else limit,
            "threshold": query.threshold if threshold is None else threshold,
        }
        if query.takes("class"):
            parameters["class"] = _find_class(query, classes, class_name)
        if query.takes("against"):
            other = _find_other(connection, chosen, against)
            names.insert(0, schema.model_name(other))
            parameters["against"] = other.model_id
        limited = parameters["limit"] is not None and not query.spread
        result = connection.execute(
            text(query.sql + (" LIMIT :limit" if limited else "")), parameters
        )
        columns, rows = tuple(result.keys()), tuple(map(tuple, result))
    if query.spread:
        columns = (*columns[:-2], *(row.column_name for row in classes))
        rows = _spread(rows, len(classes))[:limit]
    return Answer(tuple(names), columns, rows)


def _find_class(query: Query, classes: list[Row[Any]], wanted: str | None) -> int:
    """By name, column or number, and last by name in another case."""
    for matches in (
        [row for row in classes if row.name == wanted],
        [row for row in classes if wanted in (row.column_name, str(row.class_id))],
        [row for row in classes if row.name.casefold() == (wanted or "").casefold()],
    ):
        if len(matches) == 1:
            return int(matches[0].class_id)
    problem = f"There is no class {wanted!r}" if wanted else f"{query.name} needs --class"
    raise InputError(
        f"{problem}: expected a name such as {classes[0].name!r}. "
        "`edgeclf db query classes` lists them."
    )


def _find_other(connection: Connection, chosen: Row[Any], name: str | None) -> Row[Any]:
    other = schema.find_model(connection, name or f"{chosen.bundle}:{schema.BASELINE}")
    if other.model_id == chosen.model_id:
        raise InputError(f"{schema.model_name(other)} is on both sides; name another in --against.")
    pair = {"model": chosen.model_id, "against": other.model_id}
    if connection.execute(text(f"SELECT id FROM {PAIRS} LIMIT 1"), pair).first() is None:
        raise InputError(
            f"{schema.model_name(other)} and {schema.model_name(chosen)} have no test image in "
            "common; --against needs a model with the same images at the same size."
        )
    return other


def _spread(rows: tuple[tuple[Any, ...], ...], class_count: int) -> tuple[tuple[Any, ...], ...]:
    wide: dict[tuple[Any, ...], dict[int, Any]] = {}
    for *key, class_id, value in rows:
        wide.setdefault(tuple(key), {})[class_id] = value
    return tuple((*key, *(row.get(i, 0) for i in range(class_count))) for key, row in wide.items())
