from dataclasses import replace

import pytest

from edgeclf.bench.api import bench_files
from edgeclf.records import Epoch, PruningStep
from tiny import make_bundle, seal

HISTORY = tuple(
    Epoch(loss=1 / n, accuracy=1 - 0.4 / n, val_loss=1.2 / n, val_accuracy=1 - 0.5 / n)
    for n in (1, 2, 3)
)
PRUNING = tuple(
    PruningStep(
        widths=(n,),
        int8_bytes=n * 1024,
        macs=n,
        val_accuracy=1 - 1 / n,
        holds=n > 4,
        chosen=n == 16,
    )
    for n in (64, 16, 4)
)


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """Noisy enough that int8 changes some answers."""
    made = make_bundle(tmp_path_factory.mktemp("bundle"), noise=110, test=800)
    return seal(made, history=HISTORY, pruning=PRUNING)


@pytest.fixture(scope="session")
def timings(bundle):
    """Real timings that any bundle can borrow, since measuring takes half a second."""
    before, after = bench_files([bundle.baseline, bundle.tflite], seconds=0.01)
    return before, after, replace(after, file=after.file.with_name("model.float.tflite"))
