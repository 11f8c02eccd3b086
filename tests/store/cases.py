"""Made-up predictions for the SQL tests."""

import numpy as np
from sqlalchemy import inspect

from edgeclf.data.dataset import Split
from edgeclf.store.database import connect
from edgeclf.store.load import Model, store_predictions

CLASSES = ("T-shirt/top", "cat", "Cat", "Ankle boot", "never seen")


class Case:
    """Image `i` holds the number `i`. The int8 scores are coarse, so that many tie."""

    def __init__(self, classes=CLASSES, count=300, seed=0):
        rng = np.random.default_rng(seed)
        self.classes = classes
        self.labels = rng.integers(max(2, len(classes) - 1), size=count)
        logits = rng.normal(size=(count, len(classes))) * rng.uniform(0, 3, (count, 1))
        logits[np.arange(count), self.labels] += 1.5
        self.baseline = (np.exp(logits) / np.exp(logits).sum(1, keepdims=True)).astype(np.float32)
        self.int8 = np.round(self.baseline * 8) / 8
        self.test = Split(np.arange(count, dtype=np.float32).reshape(-1, 1, 1, 1), self.labels)

    def model(self, kind):
        scores = getattr(self, kind)
        return Model(kind, "0" * 64, lambda images: scores[images.ravel().astype(int)])

    def store(self, url, name="net", last=None):
        models = [self.model("baseline"), last or self.model("int8")]
        return store_predictions(url, name, self.classes, self.test, models)


def sql(url, *statements):
    """The rows of the last statement."""
    with connect(url, write=True, create=True) as connection:
        for statement in statements:
            result = connection.exec_driver_sql(statement.replace("%", "%%"))
        rows = [tuple(row) for row in result] if result.returns_rows else None
        connection.commit()
    return rows


def contents(url):
    with connect(url) as connection:
        names = inspect(connection).get_table_names() + inspect(connection).get_view_names()
    return {name: sorted(sql(url, f"SELECT * FROM {name}"), key=repr) for name in names}
