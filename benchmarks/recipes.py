"""The built-in recipes against their published accuracies, and how often the quick start passes."""

import json
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from benchmarks.process import measure
from edgeclf.pipeline.export import export
from edgeclf.pipeline.prune import prune
from edgeclf.pipeline.train import train

PUBLISHED = {"fashion-mlp": 0.88, "fashion-mlp-128": 0.8665, "fashion-mlp-30": 0.8555}
"""The compression benchmark covers the other recipes."""


def seeds(recipe: str, data: Path | None, count: int, pruned: int) -> None:
    """Train `count` seeds, and take the first `pruned` of them through the gate."""
    accuracies, outcomes = [], []
    for seed in range(count):
        trained = train(recipe, data and str(data), seed=seed)
        accuracies.append(trained.mean)
        if seed < pruned:
            exported = export(subject := prune(trained.subject), int8=True)
            whole = subject.record.pruning[0].int8_bytes
            shrunk = whole / exported.bundle.tflite.stat().st_size
            outcomes.append((exported.verdict.passed, round(shrunk, 1), exported.verdict.accuracy))
    mean, passed = sum(accuracies) / count, sum(outcome[0] for outcome in outcomes)
    print(f"{recipe}: {mean:.2%}, from {min(accuracies):.2%} to {max(accuracies):.2%}")
    print(f"  {passed} of {pruned} pass; (passed, times smaller than unpruned int8, accuracy):")
    print(f"  {json.dumps(outcomes)}", flush=True)


def main(shared: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        measure("run digits-mlp", Path(scratch), "-m", "edgeclf", "run", "digits-mlp")
        model, data = shared / "models" / "fashion-cnn.h5", shared / "data" / "fashion-mnist"
        command = "-m", "edgeclf", "export", "--int8", model, "--data", data
        measure("export --int8 fashion-cnn.h5", Path(scratch), *command)
        seeds("digits-mlp", None, 20, pruned=20)
        for recipe, published in PUBLISHED.items():
            seeds(recipe, data, 3, pruned=1)
            print(f"  published: {published:.2%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
