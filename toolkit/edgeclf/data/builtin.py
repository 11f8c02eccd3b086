"""The data sets that have a name."""

from edgeclf.data.source import Part, Source

BUILT_IN = ("digits",)


def read_built_in(name: str) -> Source:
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
