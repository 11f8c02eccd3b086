import numpy as np
import pytest

from edgeclf.data.load import load_dataset, load_test_images
from edgeclf.errors import InputError

PIXELS = [[9, 200, 3, 40], [5, 60, 70, 88]]


@pytest.mark.parametrize(
    "text",
    [
        "label,a,b,c,d\n1,9,200,3,40\n0,5,60,70,88\n",
        "1,9,200,3,40\n0,5,60,70,88",
        "px4,px2,label,px1,px3,note\n40,200,1E+00,9,3,good\n88,60,0E+00,5,70,",
        "# a,b,c,d,label\n9,200,3,40,1\n# more\n5,60,70,88,0",
        "9,200,3,40,1\n5,60,70,88,0",
        "0,1,2,3,4\n9,200,3,40,1\n5,60,70,88,0",
        ",0,1,2,3,Target\n0,9,200,3,40,1.0\n1,5,60,70,88,0.0",
        "\ufeffMy scans;;\r\n\r\nClass;a;b;c;d;\r\n1;9,0;200;3;40;\r\n;;;;;\r\n0;5;60;70;88;\r\n",
        '"label"\t"a"\t"b"\t"c"\t"d"\n"1"\t"9"\t"200"\t"3"\t"40"\n"0"\t"5"\t"60"\t"70"\t"88"',
    ],
)
def test_pixel_tables(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    data = load_test_images(tmp_path / "a.csv")
    assert data.classes == ("0", "1") and data.test.labels.tolist() == [1, 0]
    assert data.test.images.dtype == np.uint8
    assert data.test.images.reshape(2, 4).tolist() == PIXELS


@pytest.mark.parametrize(
    "text",
    [
        'path,label\nimages/a/0000.png,"x, y"\nimages/a/0001.png,cat',
        'a/0000.png, "x, y"\n\na/0001.png, cat\n',
        "Pets, May\nNr;Class;File;Note\n1;x, y;images\\a\\0000.png;\n2;cat;images\\a\\0001.png;ok",
        "species\tphoto\nx, y\ta/0000.png\ncat\ta/0001.png",
    ],
)
def test_path_tables(tmp_path, noise, write_tree, text):
    write_tree(tmp_path / "images", noise(2), "aa")
    (tmp_path / "a.csv").write_text(text)
    for source in (tmp_path / "a.csv", tmp_path):
        data = load_test_images(source)
        assert data.classes == ("cat", "x, y") and data.test.labels.tolist() == [1, 0]
        assert (data.test.images == noise(2)).all()


def test_splits_from_a_column_or_from_file_names(tmp_path):
    rows = {"train": "a,1,1,1,1\nb,2,2,2,2", "valid": "a,3,3,3,3", "test": "b,4,4,4,4"}
    (tmp_path / "files").mkdir()
    lines = ["split,label,p,q,r,s"]
    for split, text in rows.items():
        (tmp_path / f"files/scans_{split}.csv").write_text(text)
        lines += [f"{split.title()},{line}" for line in text.split()]
    (tmp_path / "one.csv").write_text("\n".join(lines))
    for source in ("files", "one.csv"):
        data = load_dataset(tmp_path / source)
        found = [split.images[:, 0, 0, 0].tolist() for split in (data.train, data.val, data.test)]
        assert found == [[1, 2], [3], [4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,a,b,c,d\n1,9,8,3,4\n\n0,5,6,7", "line 4: the number of columns"),
        ("label,a,b,c,d\n1,9,8,3,4\n0,5,,7,8", "line 3: could not convert"),
        ("label,a,b,c,d\n1,9,8,3,4\n,5,6,7,8", "row 2 .* no class"),
        ("label,a,b,c,d\n1,9,8,3,4\nNaN,5,6,7,8", "row 2 .* no class"),
        ("label,a,b,c,d\ncat,9,8,3,4\ndog,1,1,1,1\nTotal,10,9,4,5", "row 3 .* no class"),
        ("label,a,b,c,d\ncat,9,8,3,4\ndog,1,1,1,1\nCat,1,9,4,5", "only in spelling"),
        ("1,9,8,3,0\n0,5,6,7,1", "which column is the class"),
        ("file,colour,shape\na.png,red,round", "which column is the class"),
        ("file,label\ngone.png,cat", "line 2: there is no file .*gone.png"),
        ("file,label\nodd,cat\na.png,dog", "line 2: there is no file .*odd"),
        ("id,label\n17,cat", "no data"),
        ("", "no data"),
    ],
)
def test_doubtful_tables_are_explained(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=rf"a\.csv.*{message}"):
        load_test_images(tmp_path / "a.csv")
