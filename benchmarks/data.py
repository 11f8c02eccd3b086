"""Loading data, `predict` and `baselines`, each in a fresh process with an empty cache."""

import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.process import REFERENCE, measure
from edgeclf.data.load import load_test_images

LOAD = "import sys; from edgeclf.data.load import load_dataset; load_dataset(sys.argv[1], size={})"
PHOTOS, DISTINCT_PHOTOS = 5000, 50


def load_twice(title: str, scratch: Path, source: Path, size: int | None = None) -> None:
    for turn in ("first", "again"):
        measure(f"{title}, {turn}", scratch, "-c", LOAD.format(size and (size, size)), source)


def small_images(shared: Path, scratch: Path) -> None:
    """Target: 60,000 small images within 10 s the first time."""
    for name in ("fashion-mnist", "mnist.npz"):
        measure(f"70,000 images, {name}", scratch, "-c", LOAD.format(None), shared / "data" / name)
    archive = shared / "data/cifar10-jpeg.tar.xz"
    with tarfile.open(archive) as packed:
        packed.extractall(scratch, filter="data")
    load_twice("60,000 32×32 JPEGs", scratch, scratch / "cifar10-jpeg")
    load_twice("the same in a .tar.xz", scratch, archive)
    test = load_test_images(shared / "data/fashion-mnist").test
    rows = np.column_stack([test.labels, test.images.reshape(len(test), -1)]).tolist()
    (scratch / "pixels.csv").write_text("".join(",".join(map(str, r)) + "\n" for r in rows) * 6)
    measure("60,000 rows of CSV", scratch, "-c", LOAD.format(None), scratch / "pixels.csv")


def large_photos(scratch: Path, count: int = PHOTOS) -> None:
    """Target: 5,000 12-megapixel JPEGs in under 2 GB, decoded once.

    They are links to 50 synthetic files, to spare the disk. Each link is decoded on its own.
    """
    random = np.random.default_rng(0)
    grain = random.integers(0, 20, (3000, 4000, 1), np.uint8)
    for index in range(count):
        path = scratch / f"photos/{index % 5}/{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        if index < DISTINCT_PHOTOS:
            scene = Image.fromarray(random.integers(0, 230, (30, 40, 3), np.uint8))
            smooth = scene.resize((4000, 3000), Image.Resampling.BILINEAR)
            Image.fromarray(np.asarray(smooth) + grain).save(path, quality=88)
        else:
            path.hardlink_to(path.with_stem(str(index % DISTINCT_PHOTOS)))
    title = f"{count:,} 12 MP JPEGs of {path.stat().st_size / 1e6:.1f} MB"
    load_twice(f"{title} to 224", scratch, scratch / "photos", 224)


def commands(shared: Path, scratch: Path) -> None:
    """Target: a one-image `predict` in 0.5 s."""
    Image.new("RGB", (640, 480)).save(scratch / "one.jpg")
    for manifest in sorted(REFERENCE.glob("*/manifest.json")):
        arguments = ("-m", "edgeclf", "predict", manifest.parent, scratch / "one.jpg")
        measure(f"predict, {manifest.parent.name}", scratch, *arguments)
    for data in ("digits", shared / "data/fashion-mnist"):
        arguments = ("-m", "edgeclf", "baselines", "--data", data)
        measure(f"baselines, {Path(data).name}", scratch, *arguments)


def main(shared: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        commands(shared, Path(scratch))
        small_images(shared, Path(scratch))
        large_photos(Path(scratch))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
