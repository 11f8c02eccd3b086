import gzip
import os
import pickle
import shutil

import numpy as np
import pytest

from edgeclf.contract import SplitPlan
from edgeclf.data.labels import read_labels
from edgeclf.data.load import load_dataset, load_test_images
from edgeclf.data.provenance import fingerprint
from edgeclf.errors import InputError

WHOLE = SplitPlan(validation="none")


def prints(source):
    data = load_dataset(source)
    return [fingerprint(split, data.classes) for split in (data.train, data.val, data.test)]


def test_every_format_and_order_gives_the_same_splits(tmp_path, noise, npz, write_tree, write_idx):
    images, labels = noise(60, (4, 4)), np.arange(60) % 3
    tree = write_tree(tmp_path / "tree", images, labels)
    (tmp_path / "idx").mkdir()
    write_idx(tmp_path / "idx/train-images-idx3-ubyte", images)
    write_idx(tmp_path / "idx/train-labels-idx1-ubyte", labels)
    rows = [f"tree/{label}/{index:04}.png,{label}" for index, label in enumerate(labels)]
    (tmp_path / "paths.csv").write_text("\n".join(rows))
    table = np.column_stack([labels, images.reshape(60, -1)])
    np.savetxt(tmp_path / "pixels.csv", table, "%d", ",")
    others = [
        *(tmp_path / name for name in ("idx", "paths.csv", "pixels.csv")),
        *(shutil.make_archive(tree, kind, tmp_path, "tree") for kind in ("zip", "tar", "xztar")),
        npz("backwards.npz", x=images[::-1], y=labels[::-1]),
        npz("unit.npz", images=images / 255, labels=np.eye(3)[labels]),
        npz("half.npz", X=(images / 255).astype("f2"), Y=labels.astype(float)[:, None]),
        npz("signed.npz", x_train=images / 127.5 - 1, y_train=labels.astype("S")),
        npz("flat.npz", data=images.reshape(60, 16).astype("f4"), target=labels),
        npz("wide.npz", trainX=images[..., None].astype(int), trainY=labels),
    ]
    expected = prints(tree)
    for source in others:
        assert prints(source) == expected, source


def test_channels_first_is_transposed_not_reshaped(noise, npz):
    images, labels = noise(4, (5, 7, 3)), [0, 1, 0, 1]
    data = load_test_images(npz(x=images.transpose(0, 3, 1, 2), y=labels))
    assert (data.test.images == images).all()


def test_flat_colour_rows_are_read_either_way(noise, npz):
    images, labels = noise(4, (2, 2, 3)).repeat(4, 1).repeat(4, 2), [0, 1, 0, 1]
    for layout in (images, images.transpose(0, 3, 1, 2)):
        assert (
            load_test_images(npz(x=layout.reshape(4, -1), y=labels)).test.images == images
        ).all()


def test_flat_rows_take_the_shape_of_the_model(noise, npz):
    path = npz(x=noise(2, (35,)), y=[0, 1])
    assert load_test_images(path, shape=(5, 7, 1)).test.images.shape == (2, 5, 7, 1)
    with pytest.raises(InputError, match="35 values"):
        load_test_images(path)


def test_spectrograms_stay_floats_even_if_the_test_split_looks_8_bit(noise, npz):
    train = np.random.default_rng(0).normal(-40, 9, (4, 5, 7)).astype("f4")
    path = npz(x_train=train, y_train=[0, 1] * 2, x_test=noise(2, (5, 7)) * 1.0, y_test=[0, 1])
    assert (load_dataset(path, plan=WHOLE).train.images[..., 0] == train).all()
    assert load_dataset(path, test_only=True).test.images.dtype == np.float32


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.full((2, 4, 4), np.nan), "y": [0, 1]}, "NaN .* 2 of its images"),
        ({"x": np.zeros((2, 4, 4)), "y": [0, np.nan]}, "fraction or NaN"),
        ({"x": np.zeros((3, 4, 4)), "y": [0, 1]}, "3 images, but 2 labels"),
        ({"x": np.zeros((2, 4, 4)), "y": [[1, 1], [0, 1]]}, "not one-hot"),
        ({"x": np.zeros((2, 4, 4)), "y": np.array([0, None])}, "Python objects"),
        ({"x": np.zeros((2, 4, 4)), "y": [1, 1]}, "1 class"),
        ({"x": np.zeros((0, 4, 4)), "y": []}, "0 labels"),
        ({"x_test": np.zeros((2, 4, 4)), "y_test": [0, 1]}, "only test images"),
        ({"arr_0": [1], "arr_1": [1]}, "arr_0, arr_1; expected x_train"),
    ],
)
def test_bad_arrays_are_explained(npz, arrays, message):
    with pytest.raises(InputError, match=rf"data\.npz.*{message}"):
        load_dataset(npz(**arrays))


def test_idx_files_that_are_missing_short_or_mismatched_are_named(tmp_path, noise, write_idx):
    images, labels = tmp_path / "t10k-images-idx3-ubyte.gz", tmp_path / "t10k-labels.idx1-ubyte"
    write_idx(images, noise(3, (4, 4)))
    with pytest.raises(InputError, match=r"t10k-labels.* is missing"):
        load_test_images(tmp_path)
    write_idx(labels, np.arange(2))
    with pytest.raises(InputError, match=r"ubyte.gz has 3 images, but .*idx1-ubyte has 2 labels"):
        load_test_images(tmp_path)
    images.write_bytes(gzip.compress(images.read_bytes()[:-1]))
    with pytest.raises(InputError, match=r"ubyte\.gz .* truncated"):
        load_test_images(tmp_path)


def test_classes_match_by_name(tmp_path, noise, write_tree):
    write_tree(tmp_path / "Training_set", noise(12), range(12))
    write_tree(tmp_path / "Test", noise(3, seed=1), [10, 11, 2])
    data = load_dataset(tmp_path)
    assert data.classes == tuple(map(str, range(12)))
    assert data.test.labels.tolist() == [10, 11, 2]
    as_keras_sorts = sorted(data.classes)
    assert load_dataset(tmp_path, classes=as_keras_sorts).test.labels.tolist() == [2, 3, 4]
    write_tree(tmp_path / "Test", noise(1, seed=2), [12])
    with pytest.raises(InputError, match="Test has the unknown class '12'"):
        load_dataset(tmp_path)


def test_a_model_names_numbers_and_forgives_separators(tmp_path, noise, npz, write_tree):
    classes = ("T-shirt/top", "Ankle boot")
    numbered = load_test_images(npz(x=noise(2), y=[1, 0]), classes=classes)
    named = npz("named.npz", x=noise(2), y=[0, 1], class_names=classes[::-1])
    folders = write_tree(tmp_path / "photos", noise(2), ["ankle_boot", "t-shirt_top"])
    assert numbered.test.labels.tolist() == [1, 0]
    for source in (named, folders):
        assert load_test_images(source, classes=classes).test.labels.tolist() == [1, 0]


def test_train_can_be_a_class(tmp_path, noise, write_tree):
    write_tree(tmp_path, noise(3), ["bus", "train", "covid_test"])
    assert load_test_images(tmp_path).classes == ("bus", "covid_test", "train")


def test_labels_file(tmp_path):
    path = tmp_path / "labels.txt"
    path.write_bytes("\ufeffcat \r\n\r\nthe dog\r\n".encode())
    assert read_labels(path) == ("cat", "the dog")
    path.write_text("cat\ndog\ncat")
    with pytest.raises(InputError, match="more than once: cat"):
        read_labels(path)


@pytest.mark.parametrize("protocol", [2, 4, 5, "binary"])
def test_cifar_archive(tmp_path, noise, protocol):
    images, folder = noise(6, (32, 32, 3)), tmp_path / "cifar-10-batches"
    folder.mkdir()
    rows = images.transpose(0, 3, 1, 2).reshape(3, 2, -1)
    for name, data in zip(("data_batch_1", "data_batch_2", "test_batch"), rows, strict=True):
        if protocol == "binary":
            np.column_stack([np.uint8([1, 0]), data]).tofile(folder / f"{name}.bin")
            (folder / "batches.meta.txt").write_text("ship\ncat\n\n")
        else:
            (folder / name).write_bytes(pickle.dumps({b"data": data, b"labels": [1, 0]}, protocol))
            (folder / "batches.meta").write_bytes(pickle.dumps({b"label_names": [b"ship", b"cat"]}))
    data = load_dataset(shutil.make_archive(folder, "gztar", tmp_path, folder.name), plan=WHOLE)
    assert data.classes == ("ship", "cat") and data.train.labels.tolist() == [1, 0, 1, 0]
    assert (data.train.images == images[:4]).all() and (data.test.images == images[4:]).all()


def test_a_pickle_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "test_batch").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(InputError, match=r"test_batch .* only arrays"):
        load_test_images(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_real_files(shared):
    fashion = load_dataset(
        shared / "data/fashion-mnist", plan=SplitPlan(validation="last", size=1e4)
    )
    assert (len(fashion.train), len(fashion.val)) == (50_000, 10_000)
    assert fashion.test.labels[:5].tolist() == [9, 2, 1, 1, 6]
    cifar = load_dataset(shared / "data/cifar10-lossless-1000.npz", test_only=True)
    assert cifar.test.images.shape == (1000, 32, 32, 3)
