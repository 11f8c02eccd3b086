"""The commands and programs in the README and the guides, run on small stand-in files."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import reference
from edgeclf.cli.main import main
from edgeclf.pipeline.train import train
from edgeclf.recipe import Recipe, Student, load_recipe
from tiny import SHAPE, make_bundle, write_data

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {reference.PAGE})]
BRIEFLY = {"search": ["--minutes", "0.2"], "run": ["--epochs", "2"], "prune": ["--epochs", "1"]}
BRIEFLY["train"] = BRIEFLY["run"]


def blocks(page, language):
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"))
    return [text for kind, text in found if re.fullmatch(language, kind)]


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    from edgeclf.training.backend import keras

    home = tmp_path_factory.mktemp("docs")
    classes = ("Bag", "Shirt", "Sneaker")
    data = np.load(write_data(home / "data.npz", classes, train=900, test=450, noise=12))
    for split in ("train", "test"):
        for number, (image, label) in enumerate(
            zip(data[f"x_{split}"], data[f"y_{split}"], strict=True)
        ):
            (folder := home / "photos" / split / classes[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{number}.png")
    for name in ("new-photos", "drawings"):
        shutil.copytree(home / "photos/test/Bag", home / name)
    Image.fromarray(image).save(home / "seven.png")
    for name in ("fashion-cnn", "mnist-mlp", "small-cnn"):
        bundle = make_bundle(home, name)
    for source, names in (
        (bundle.baseline, ["float.tflite"]),
        (bundle.tflite, ["old.tflite"]),
        (bundle.onnx, ["theirs.onnx", "their.onnx", "new.onnx"]),
    ):
        for name in names:
            shutil.copy(source, home / name)

    recipe = Recipe(name="net", layers=[{"type": "dense", "units": 16}], training={"epochs": 30})
    trained = train(recipe, str(home / "data.npz"), out=home / "net")
    theirs = keras.Sequential(
        [
            keras.Input(SHAPE),
            keras.layers.Rescaling(1 / 255),
            keras.models.load_model(trained.model_file, compile=False),
        ]
    )
    for name in ("their.keras", "their.h5", "mobilenet.keras"):
        theirs.save(home / name)
    return home


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, files, cli, tool, tmp_path):
    text = "".join(blocks(page, "sh|"))
    commands = re.findall(r"(?m)^(?:uv run )?edgeclf (.*)$", text)
    # A page that names no bundle expects to have made the only one.
    ignored = ["exported"] if "verify" in commands else []
    shutil.copytree(files, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(*ignored))
    for line in commands:
        command, _, target = line.partition(" > ")
        name, *arguments = shlex.split(command, comments=True)
        if "--on" in arguments:  # Another machine: tests/bench has a real one on loopback.
            main.get_command(None, name).make_context(name, arguments)
            continue
        if "--target" in arguments:
            tool("qemu-system-arm")
        output = cli(name, *arguments, *BRIEFLY.get(name, [])).stdout
        if target:
            Path(target.split()[0]).write_text(output, encoding="utf-8")
    for program in blocks(page, "python"):
        code = compile(program, page.name, "exec")
        if "Board(" not in program:
            exec(code, {})


def test_the_recipes_in_the_guides_load(tmp_path):
    (recipe,) = blocks(ROOT / "docs/training.md", "toml")
    (path := tmp_path / "shown.toml").write_text(recipe)
    assert load_recipe(path).size == (48, 48)
    (student,) = blocks(ROOT / "docs/search.md", "toml")
    assert Student(**tomllib.loads(student)["student"]).widths == (16, 16, 24)


def test_the_command_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_light_install_is_part_of_the_full_one():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert set(project["dependency-groups"]["light"]) < set(project["project"]["dependencies"])
