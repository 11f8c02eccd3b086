import os
import sqlite3

import numpy as np
import pytest
from PIL import Image

from edgeclf.data import photos
from edgeclf.data.cache import derived_folder
from edgeclf.data.load import load_dataset, load_test_images
from edgeclf.data.photo import read_photo
from edgeclf.data.preprocess import fit
from edgeclf.errors import InputError

STORED_FOR_ORIENTATION = {
    2: np.fliplr,
    3: lambda image: np.rot90(image, 2),
    4: np.flipud,
    5: lambda image: image.swapaxes(0, 1),
    6: np.rot90,
    7: lambda image: np.rot90(image, 2).swapaxes(0, 1),
    8: lambda image: np.rot90(image, -1),
}


def read_back(image, path, size=None, **options):
    image.save(path, **options)
    return read_photo(str(path), size)[0]


@pytest.mark.parametrize("orientation", STORED_FOR_ORIENTATION)
def test_jpeg_with_exif_rotation_equals_its_upright_twin(tmp_path, noise, orientation):
    upright = noise(1, (2, 3))[0].repeat(8, 0).repeat(8, 1)  # Flat blocks survive JPEG exactly.
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(STORED_FOR_ORIENTATION[orientation](upright))
    assert (read_back(stored, tmp_path / "a.jpg", exif=exif, quality=100)[..., 0] == upright).all()


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bit_equals_its_8_bit_twin(tmp_path, noise, suffix):
    plain = noise(1, (6, 8))[0]
    deep = Image.fromarray(plain.astype(np.uint16) * 257)
    assert (read_back(deep, tmp_path / f"a.{suffix}")[..., 0] == plain).all()


def test_strokes_on_a_transparent_ground_show(tmp_path, noise):
    alpha = noise(1, (6, 8))[0]
    for ink, expected in ((0, 255 - alpha), (255, alpha)):
        strokes = Image.fromarray(np.dstack([np.full((6, 8, 3), ink, np.uint8), alpha]))
        assert (read_back(strokes, tmp_path / "a.png")[..., 0] == expected).all()


def test_palette_and_cmyk_equal_their_rgb_twin(tmp_path, noise):
    plain = noise(1)[0]
    palette = Image.fromarray(np.arange(48, dtype=np.uint8).reshape(6, 8))
    palette.putpalette(plain.tobytes())
    assert (read_back(palette, tmp_path / "a.png") == plain).all()
    assert (read_back(palette, tmp_path / "b.png", transparency=0)[0, 0] == 255).all()
    assert (read_back(Image.fromarray(plain).convert("CMYK"), tmp_path / "c.tif") == plain).all()
    red = Image.new("RGB", (8, 8), (200, 30, 60)).convert("CMYK")
    assert np.allclose(read_back(red, tmp_path / "d.jpg"), (200, 30, 60), atol=2)


def test_the_centre_is_cropped_and_files_are_fitted_as_arrays_are(tmp_path, noise):
    wide = noise(1, (8, 20, 3))
    image = Image.fromarray(wide[0])
    assert (read_back(image, tmp_path / "a.png", (8, 8)) == wide[0, :, 6:14]).all()
    assert (read_back(image, tmp_path / "a.png", (3, 5)) == fit(wide, (3, 5), 3, "")[0]).all()


def test_a_large_jpeg_is_close_to_a_full_decode_and_has_one_hash(tmp_path, noise):
    path = tmp_path / "a.jpg"
    Image.fromarray(noise(1)[0]).resize((1603, 1201), Image.Resampling.BICUBIC).save(path)
    (full, key), (quick, same) = read_photo(str(path), None), read_photo(str(path), (32, 32))
    assert np.abs(fit(full[None], (32, 32), 3, "")[0].astype(int) - quick).max() <= 4
    assert key == same


def test_a_folder_as_it_comes(tmp_path, noise, capsys):
    names = ["猫/一.PNG", "猫/deep/er/b.JPEG", "cafe\u0301/a b.Bmp", "cafe\u0301/ü.webp", "x/y.gif"]
    for index, name in enumerate(names):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise(1, (20 + index, 30, 3))[0]).save(tmp_path / name)
    (tmp_path / "empty").mkdir()
    (tmp_path / ".git").mkdir()
    (tmp_path / "x/loop").symlink_to(tmp_path / "x")
    for stray in ("猫/._一.PNG", "猫/Thumbs.db", "猫/notes.txt", ".DS_Store", ".git/a.png"):
        (tmp_path / stray).write_text("no image")
    data = load_test_images(tmp_path)
    assert data.classes == ("café", "x", "猫")
    assert data.test.labels.tolist() == [0, 0, 1, 2, 2]
    assert data.test.images.shape == (5, 64, 64, 3)
    remarks = capsys.readouterr().err
    assert "notes.txt" in remarks and "empty" in remarks and "64×64" in remarks


def test_small_grey_images_keep_their_size_unless_one_has_colour(tmp_path, noise, write_tree):
    write_tree(tmp_path / "train", noise(4, (6, 8, 1)).repeat(3, 3), "aabb")
    write_tree(tmp_path / "test", noise(2, (6, 8, 1), seed=1), "ab")
    assert load_dataset(tmp_path).test.images.shape == (2, 6, 8, 1)
    assert load_dataset(tmp_path, size=(4, 4)).test.images.shape == (2, 4, 4, 1)
    write_tree(tmp_path / "train", noise(1), "b", start=9)
    assert load_dataset(tmp_path, test_only=True).test.images.shape == (2, 6, 8, 3)


def test_every_unreadable_image_is_named(tmp_path, noise, write_tree):
    write_tree(tmp_path, noise(6), "aaabbb")
    (tmp_path / "a/0001.png").write_bytes((tmp_path / "a/0001.png").read_bytes()[:90])
    (tmp_path / "b/phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    (tmp_path / "b/zero.jpg").touch()
    with pytest.raises(InputError, match=r"(?s)0001.png.*phone.HEIC.*zero.jpg"):
        load_dataset(tmp_path)


def test_only_new_and_changed_files_are_decoded_again(tmp_path, noise, write_tree, monkeypatch):
    images, decoded = noise(7), []
    write_tree(tmp_path, images[:6], "aaabbb")
    load_test_images(tmp_path, shape=(6, 8, 3))
    monkeypatch.setattr(photos, "read_photo", lambda *a: decoded.append(a[0]) or read_photo(*a))
    images[0] = 255 - images[0]
    write_tree(tmp_path, images[:1], "a")
    write_tree(tmp_path, images[6:], "b", start=6)
    assert (load_test_images(tmp_path, shape=(6, 8, 3)).test.images == images).all()
    assert decoded == [str(tmp_path / "a/0000.png"), str(tmp_path / "b/0006.png")]


def test_a_damaged_or_unwritable_cache_changes_nothing(tmp_path, noise, write_tree, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = write_tree(tmp_path / "photos", noise(4), "aabb")
    load_test_images(folder)
    (cache,) = (tmp_path / "cache").rglob("*.sqlite")
    cache.write_bytes(b"damaged" * 999)
    for _ in range(2):
        assert (load_test_images(folder).test.images == noise(4)).all()
    assert sqlite3.connect(cache).execute("SELECT count(*) FROM photos").fetchone() == (4,)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    assert (load_test_images(folder).test.images == noise(4)).all()


def test_unused_caches_are_deleted():
    old, used = derived_folder("old"), derived_folder("used")
    for folder in (old, used):
        os.utime(folder, (0, 0))
    assert derived_folder("used").is_dir() and not old.exists()


@pytest.mark.parametrize("count", [12, 50], ids=["threads", "processes"])
def test_parallel_decoding_keeps_the_order(tmp_path, noise, write_tree, monkeypatch, count):
    monkeypatch.setattr(photos, "_BATCH_FILES", 2)
    write_tree(tmp_path, noise(count), np.arange(count) * 2 // count)
    assert (load_test_images(tmp_path).test.images == noise(count)).all()
