"""The data sets that have a name. All but `digits` are downloaded once."""

from dataclasses import dataclass
from pathlib import Path

from edgeclf.bundle import sha256
from edgeclf.data.cache import cache_folder
from edgeclf.data.source import Part, Source
from edgeclf.errors import InputError
from edgeclf.progress import say

URL = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"


@dataclass(frozen=True)
class Download:
    """`files` maps names to SHA-256 sums. `classes` is for files that hold only numbers."""

    files: dict[str, str]
    classes: tuple[str, ...] | None = None


DOWNLOADS = {
    "mnist": Download(
        {"mnist.npz": "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1"}
    ),
    "fashion-mnist": Download(
        {
            "train-labels-idx1-ubyte.gz": (
                "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"
            ),
            "train-images-idx3-ubyte.gz": (
                "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"
            ),
            "t10k-labels-idx1-ubyte.gz": (
                "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"
            ),
            "t10k-images-idx3-ubyte.gz": (
                "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"
            ),
        },
        (
            *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
            *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
        ),
    ),
    "cifar10": Download(
        {
            "cifar-10-python.tar.gz": (
                "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce"
            )
        }
    ),
}
BUILT_IN = ("digits", *DOWNLOADS)


def fetch(name: str) -> Path:
    """The folder that holds a built-in set's files, each with the right checksum."""
    folder, files = cache_folder(name), DOWNLOADS[name].files
    for file, checksum in files.items():
        if not (folder / file).exists():
            _download(file, folder, files)
        elif sha256(folder / file) != checksum:
            raise InputError(
                f"{folder / file} differs from the published file. Delete it to download it "
                f"again, or read it as it is with --data {folder}."
            )
    return folder


def _download(file: str, folder: Path, files: dict[str, str]) -> None:
    import pooch

    say(f"Downloading {URL}{file}")
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(URL + file, f"sha256:{files[file]}", file, folder)
    except (OSError, ValueError) as error:
        reason = type(error).__name__ if isinstance(error, OSError) else "wrong checksum"
        missing = ", ".join(name for name in files if not (folder / name).exists())
        raise InputError(
            f"Cannot download {URL}{file} ({reason}).\n"
            f"Put {missing} in {folder}, or give --data the path of your own copy."
        ) from error


def read_digits() -> Source:
    """scikit-learn's 8×8 digits, with the customary stratified 80/20 split."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    digits = load_digits()
    images, labels = digits.images.astype("uint8"), digits.target.astype(str)
    train, test, train_labels, test_labels = train_test_split(
        images, labels, test_size=0.2, stratify=digits.target, random_state=42
    )
    parts = {
        "train": Part("digits", train_labels, lambda: train),
        "test": Part("digits", test_labels, lambda: test),
    }
    return Source(parts, white=16)
