"""Damaged and outsized files."""

import gzip
import io
import pickle
import shutil
import struct
import tarfile
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

from edgeclf.data.load import load_test_images
from edgeclf.errors import InputError

pytestmark = pytest.mark.filterwarnings(r"ignore:::PIL\.")

PHOTOS = [f"photos/a/x.{suffix}" for suffix in ("jpg", "png", "bmp", "gif", "tif", "webp", "ppm")]
FILES = ["a.npz", "pixels.csv", "paths.csv", "photos.zip", "photos.tar", "photos.tar.gz"]
IN_FOLDERS = ["idx/t10k-images-idx3-ubyte.gz", "idx/t10k-labels-idx1-ubyte", "cifar/test_batch"]


@pytest.fixture
def samples(tmp_path, noise, write_tree, write_idx):
    images, labels = noise(4, (4, 4)), np.array([0, 0, 1, 1])
    tree = write_tree(tmp_path / "photos", images, "aabb")
    for kind in ("zip", "tar", "gztar"):
        shutil.make_archive(tree, kind, tree)
    for name in PHOTOS:
        Image.fromarray(noise(1)[0]).save(tmp_path / name)
    np.savez_compressed(tmp_path / "a.npz", x=images, y=labels)
    np.savetxt(tmp_path / "pixels.csv", np.c_[labels, images.reshape(4, -1)], "%d", ",")
    (tmp_path / "paths.csv").write_text("file,label\nphotos/a/0000.png,a\nphotos/b/0002.png,b\n")
    packed, plain, batch = (tmp_path / name for name in IN_FOLDERS)
    plain.parent.mkdir()
    write_idx(plain, labels)
    write_idx(packed, images)
    packed.write_bytes(gzip.compress(packed.read_bytes(), mtime=0))
    batch.parent.mkdir()
    batch.write_bytes(pickle.dumps({"labels": [0, 1], "data": noise(2, (3072,))}, 2))
    return tmp_path


@pytest.mark.parametrize("name", PHOTOS + FILES + IN_FOLDERS)
def test_a_damaged_file_is_read_or_named(samples, damage, name):
    path, source = samples / name, samples / name.partition("/")[0]
    refused = 0
    for _ in damage(path, 30):
        try:
            test = load_test_images(source, shape=(4, 4, 1)).test
            assert len(test.images) == len(test.labels) > 0
        except InputError as error:
            assert source.name in str(error) and str(error).count("\n") <= 1
            refused += 1
    assert refused


@pytest.mark.parametrize("fault", ["cut", "header"])
def test_a_tar_never_loses_images_silently(samples, fault):
    path = samples / "photos.tar"
    with tarfile.open(path) as archive:
        last = archive.getmembers()[-1].offset
    whole = path.read_bytes()
    path.write_bytes(whole[:last] + (b"" if fault == "cut" else b"?" + whole[last + 1 :]))
    with pytest.raises(InputError, match="truncated or damaged"):
        load_test_images(path)


def test_a_tar_cannot_write_outside_its_folder(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../outside.png"))
    with pytest.raises(InputError, match=r"a\.tar .*outside"):
        load_test_images(tmp_path / "a.tar")


def test_headers_that_claim_huge_sizes(samples):
    (samples / IN_FOLDERS[0]).write_bytes(b"\0\0\x08\x03" + b"\xff" * 12)
    header = io.BytesIO()
    fields = {"descr": "|u1", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(samples / "a.npz", "w") as archive:
        for name in ("x.npy", "y.npy"):
            archive.writestr(name, header.getvalue())
    member = tarfile.TarInfo("a/big.png")
    member.size = 2**32
    (samples / "photos.tar").write_bytes(member.tobuf())
    png = bytearray((samples / PHOTOS[1]).read_bytes())
    png[16:24] = struct.pack(">II", 12_000, 12_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (samples / PHOTOS[1]).write_bytes(png)
    for source in ("idx", "a.npz", "photos.tar", "photos"):
        with pytest.raises(InputError, match=f"{source}.* the limit is"):
            load_test_images(samples / source)


def test_a_zip_bomb_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr("edgeclf.data.source.ANY_RATIO_BELOW", 2**20)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/a.bmp", bytes(2**22))
    with pytest.raises(InputError, match="200 times its size"):
        load_test_images(tmp_path / "a.zip")


def test_a_size_that_cannot_fit_in_memory_is_refused(samples):
    for source in ("photos", "a.npz"):
        with pytest.raises(InputError, match="limit is 8 GiB"):
            load_test_images(samples / source, shape=(10**5, 10**5, 1))
