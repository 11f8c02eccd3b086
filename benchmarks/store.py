"""`db load` and `db query`. Targets: 10,000 images in 3 s; a million in bounded memory."""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.process import measure
from benchmarks.report import BUNDLE
from tests.store.server import new_database, run_mariadb

# Random scores for 10 classes and images of two numbers, so that only the store takes memory.
MADE_UP = """
import sys
import numpy as np
from edgeclf.data.dataset import Split
from edgeclf.store.load import Model, store_predictions
count, rng = int(sys.argv[2]), np.random.default_rng(0)
test = Split(rng.random((count, 1, 2, 1), np.float32), rng.integers(10, size=count))
model = Model("int8", "", lambda images: rng.dirichlet([1] * 10, len(images)).astype(np.float32))
store_predictions(sys.argv[1], f"made-up-{count}", list("abcdefghij"), test, [model])
"""


def database(kind: str, url: str, shared: Path, bundle: Path, scratch: Path) -> None:
    db = "-m", "edgeclf", "db"
    load = *db, "load", bundle, "--data", shared / "data/fashion-mnist", "--url", url
    for turn in ("first", "again"):
        measure(f"{kind}: load 10,000 images, {turn}", scratch, *load)
    measure(f"{kind}: query changed", scratch, *db, "query", "changed", "--url", url)
    for count in (100_000, 1_000_000):
        measure(f"{kind}: store {count:,} predictions", scratch, "-c", MADE_UP, url, count)
    measure(f"{kind}: query confusion of those", scratch, *db, "query", "confusion", "--url", url)


def main(shared: Path, bundle: Path = BUNDLE) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        database("SQLite", str(scratch / "predictions.db"), shared, bundle, scratch)
        daemon = shutil.which("mariadbd") or "/usr/sbin/mariadbd"
        with run_mariadb("mariadb-install-db", daemon, scratch) as socket:
            database("MariaDB", new_database(socket), shared, bundle, scratch)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
