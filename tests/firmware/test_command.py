"""`edgeclf firmware`, and what it writes, used as a firmware engineer would."""

import ctypes
import importlib.util
import json
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from numpy.testing import assert_array_equal

import tiny
from edgeclf.errors import InputError
from edgeclf.firmware.generate import write_c
from edgeclf.firmware.host import CompiledRunner
from edgeclf.firmware.support import generator_graph
from edgeclf.graph.flatbuffer import pack, unpack
from edgeclf.graph.model import Graph, Quant
from edgeclf.graph.read import read_graph
from edgeclf.graph.write import write_graph
from firmware.exactness import STRICT
from firmware.networks import Network, tflite_micro


@pytest.fixture
def bundle(tmp_path, tool):
    tool("gcc")
    return tiny.make_bundle(tmp_path)


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, timeout=120)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout


def words(result):
    return " ".join(result.stdout.split())


def load(folder):
    run("gcc", *STRICT, "-O1", "-shared", "-fPIC", "model.c", "-o", "model.so", cwd=folder)
    return ctypes.CDLL(str(Path(folder, "model.so").resolve()))


def classify(library, images, outputs):
    """Classes and scores, through model_classify."""
    arena, scores = np.zeros(2**16, np.uint8), np.zeros((len(images), outputs), np.int8)
    pointers = (
        [x.ctypes for x in (image, row, arena)] for image, row in zip(images, scores, strict=True)
    )
    return np.array([library.model_classify(*each) for each in pointers]), scores


def pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def test_a_bundle_is_gated_and_classifies_raw_pixels(cli, bundle):
    assert "Gate passed" in cli("firmware").stdout
    images = np.load("data.npz")["x_test"]
    classes, scores = classify(load("firmware/tiny/c"), images, 4)
    expected = tflite_micro(bundle.tflite, (images ^ 0x80).view(np.int8))
    assert_array_equal(scores, expected)
    assert_array_equal(classes, expected.argmax(axis=1))
    header = Path("firmware/tiny/c/model.h").read_text()
    assert "12 high, 10 wide, 3 channel" in header
    assert "pixel - 128" in header

    document = json.loads(cli("firmware", "tiny", "--json").stdout)
    assert document["gate"]["passed"]
    assert "on cortex-m4" in json.dumps(document["gate"])
    assert f"MODEL_ARENA_BYTES {document['firmware']['c_arena_bytes']}\n" in header


def test_a_failed_gate_leaves_the_last_firmware_alone(cli, bundle):
    cli("firmware", "--out", "out")
    good, graph = Path("out/c/model.c").read_bytes(), read_graph(bundle.tflite)
    dense = graph.layers[3]
    swapped = replace(dense, weights=replace(dense.weights, values=dense.kernel[::-1]))
    bundle.tflite.write_bytes(write_graph(Graph((*graph.layers[:3], swapped, graph.output))))
    assert "SHA-256" in cli("firmware", "--out", "out", code=1).stdout
    assert not Path("out.rejected").exists()
    tiny.seal(bundle)
    assert "on cortex-m4" in cli("firmware", "--out", "out", code=1).stdout
    assert Path("out/c/model.c").read_bytes() == good != Path("out.rejected/c/model.c").read_bytes()


def test_it_says_when_the_gate_cannot_run(cli, bundle, monkeypatch):
    Path("data.npz").rename("moved.npz")
    assert re.search("Gate Not run: .*data.npz", words(cli("firmware")))
    assert "Gate passed" in cli("firmware", "--data", "moved.npz").stdout
    cli("firmware", "--data", "absent.npz", code=2)
    monkeypatch.setattr(shutil, "which", lambda name: None)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    text = words(cli("firmware", "--data", "moved.npz"))
    assert "Install a C compiler" in text
    assert "estimated" in text
    assert "not measured" in Path("firmware/tiny/tflm/model_tflm.h").read_text()


def test_a_folder_of_the_users_is_never_replaced(cli, bundle):
    Path("src").mkdir()
    Path("src/main.c").write_text("mine")
    assert "did not write it" in cli("firmware", "--out", "src", code=2).stderr
    assert [path.name for path in Path("src").iterdir()] == ["main.c"]


def test_make_and_cmake_run_the_self_test_which_notices_a_fault(cli, bundle, tool):
    cli("firmware", bundle.tflite, "--out", "out")
    assert b"self-test passed" in run(tool("make"), "-C", "out/c", "libmodel.a", "test")
    run(tool("cmake"), "-S", "out/c", "-B", "build")
    run("cmake", "--build", "build")
    assert b"100% tests passed" in run("ctest", cwd="build")
    source = Path("out/c/model.c")
    source.write_text(source.read_text().replace("from[k / 2 + k % 2 * 2]", "from[k]"))
    done = subprocess.run(["make", "-B", "-C", "out/c", "test"], capture_output=True)
    assert b"self-test FAILED" in done.stdout


def test_two_models_link_into_one_cpp_program_with_their_labels_intact(cli, bundle, tool):
    labels = ['"); exit(1); /*', "a\\", "??/ é 猫 \x01f", "*/ %s {{ 7 }}"]
    Path("labels.txt").write_text("\n".join(labels), encoding="utf-8")
    cli("firmware", bundle.tflite, "--out", "a", "--prefix", "2-my model", "--labels", "labels.txt")
    cli("firmware", Network((9, 9, 1)).conv(4).dense(3).save(Path("b.tflite")), "--out", "b")
    Path("main.cc").write_text("""
        #include <cstdio>
        #include "a/c/model.h"
        #include "b/c/model.h"
        alignas(16) static char arena[MODEL_2_MY_MODEL_ARENA_BYTES + MODEL_ARENA_BYTES];
        int main() {
            for (auto label : model_2_my_model_labels) std::puts(label);
            return model_2_my_model_self_test(arena) + model_self_test(arena);
        }""")
    for folder in "ab":
        run(tool("clang"), *STRICT, "-O2", "-c", "model.c", "self_test.c", cwd=f"{folder}/c")
    run(tool("g++"), "-Wall", "-Wextra", "-Werror", "main.cc", *Path().glob("?/c/*.o"))
    assert run("./a.out").decode().splitlines() == labels
    run("g++", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-xc++", "a/c/model.c")


@pytest.mark.parametrize("core", ["cortex-m4", "cortex-m33"])
def test_arm_builds_take_the_assembly_and_need_no_library(core, arm, tool, tmp_path):
    network = Network((9, 9, 4)).conv(8).pool().depthwise().conv(6, activation="NONE").dense(5)
    write_c(generator_graph(network.add("SOFTMAX").save(tmp_path / "model.tflite")), tmp_path)
    for compiler in [arm, "-mthumb"], [tool("clang"), "--target=arm-none-eabi"]:
        flags = *STRICT, "-O2", "-ffreestanding", f"-mcpu={core}"
        run(*compiler, *flags, "-c", "model.c", cwd=tmp_path)
        assert b"smlad" in run("arm-none-eabi-objdump", "-d", "model.o", cwd=tmp_path)
        needed = run("arm-none-eabi-nm", "-uj", "model.o", cwd=tmp_path).decode().split()
        assert all(re.fullmatch(r"(__aeabi_)?(mem.*|unwind.*)", name) for name in needed)


def test_the_tflite_micro_sources_hold_the_file_and_exactly_its_operators(cli, bundle, tool):
    cli("firmware", "--out", "out")
    Path("main.cc").write_text("""
        #include <cstdio>
        #include "example.cc"
        int main() {
            static const uint8_t pixels[MODEL_TFLM_INPUT_BYTES] = {9, 7, 200, 200};
            std::fwrite(model_tflm_data, 1, MODEL_TFLM_DATA_BYTES, stdout);
            return model_tflm_setup() != kTfLiteOk || model_tflm_classify(pixels) != 2;
        }""")
    flags = "-Wall", "-Wextra", "-Werror", "-Iout/tflm", "-I", Path(__file__).with_name("mock")
    for compiler in "g++", "clang++":
        run(tool(compiler), *flags, "main.cc", "out/tflm/model_tflm.cc")
        assert run("./a.out") == bundle.tflite.read_bytes()
    assert Path("out/tflm/model_tflm.cc").read_text().count("_INT8()") == 4


def with_last_operator(network, code, custom=None):
    """A file whose final TANH is another operator."""
    model = unpack(write_graph(network.unary("TANH").graph))
    model.operatorCodes[-1] = schema.OperatorCodeT(min(code, 127), custom, builtinCode=code)
    Path("model.tflite").write_bytes(pack(model))
    return "model.tflite"


def test_another_operator_is_named_and_tflm_is_still_written(cli):
    model = with_last_operator(Network((6,)).dense(3), schema.BuiltinOperator.ELU)
    assert "does not support ELU" in words(cli("firmware", model, "--out", "out"))
    assert "resolver.AddElu()" in Path("out/tflm/model_tflm.cc").read_text()
    assert not Path("out/c").exists()
    model = with_last_operator(Network((6,)).dense(3), schema.BuiltinOperator.GELU)
    assert "no GELU kernel" in cli("firmware", model, code=2).stderr


def test_a_custom_operator_gets_room_in_the_resolver(cli):
    network, name = Network((6,)).dense(3), b"mine */ exit(1);"
    cli(
        "firmware", with_last_operator(network, schema.BuiltinOperator.CUSTOM, name), "--out", "out"
    )
    assert "MicroMutableOpResolver<2>" in Path("out/tflm/model_tflm.h").read_text()
    assert r'AddCustom("mine \052/ exit(1);"' in Path("out/tflm/model_tflm.cc").read_text()


def test_int16_is_left_to_tflite_micro_with_its_general_kernels(cli):
    network = Network((4, 4, 1), quant=Quant.of(0.001)).pool()
    network.layers = [replace(layer, dtype="int16") for layer in network.layers]
    assert "MAX_POOL_2D in int16" in words(cli("firmware", network.save(Path("m.tflite"))))
    assert "resolver.AddMaxPool2D()" in Path("firmware/m/tflm/model_tflm.cc").read_text()
    assert "TFLM_INPUT_BYTES 32" in Path("firmware/m/tflm/model_tflm.h").read_text()


def test_bad_input_is_named(cli, bundle):
    Path("labels.txt").write_text("a\nb\n")
    for arguments, message in (
        ([bundle.baseline], "export --int8"),
        ([bundle.onnx], "not a TFLite model"),
        (["absent.tflite"], "absent.tflite"),
        ([bundle.tflite, "--labels", "labels.txt"], "4 classes, but 2 labels"),
        ([bundle.tflite, "--prefix", "猫"], "--prefix"),
        ([bundle.tflite, "--mean", "1,2"], "--mean"),
        ([bundle.tflite, "--data", "data.npz"], "needs a bundle"),
        (["tiny", "--input-range", "0,1"], "its own"),
    ):
        assert message in cli("firmware", *arguments, code=2).stderr
    assert not Path("firmware").exists()


def test_pixels_are_mapped_only_when_the_range_is_stated_or_plain(cli, tool):
    tool("gcc")
    scale, zero = 0.0186, -14
    model = Network((5, 4, 3), quant=Quant.of(scale, zero)).conv(4).dense(6).save(Path("m.tflite"))
    assert "--input-range" in cli("firmware", model, "--out", "out").stdout
    assert "classify" not in Path("out/c/model.h").read_text()

    mean, std, images = (0.406, 0.456, 0.485), (0.225, 0.224, 0.229), pixels(9, 5, 4, 3)
    stated = "--mean", ",".join(map(str, mean)), "--std", ",".join(map(str, std)), "--bgr"
    cli("firmware", model, "--out", "stated", "--input-range", "0,1", *stated)
    real = (images[..., ::-1] / 255 - mean) / std
    inputs = (np.rint(real / scale) + zero).clip(-128, 127).astype(np.int8)
    assert_array_equal(classify(load("stated/c"), images, 6)[1], tflite_micro(model, inputs))

    Network((5, 4, 3), quant=Quant.of(2 / 255, -1)).dense(2).save(model)
    assert "real -1 to 1: assumed" in cli("firmware", model, "--out", "out").stdout


@pytest.mark.parametrize("sigmoid", [True, False])
def test_one_output_is_two_classes(sigmoid, cli, tool):
    tool("gcc")
    network = Network((4, 4, 1)).dense(1)
    logits = tflite_micro(network.save(Path("m.tflite")), (pixels(99, 16) ^ 0x80).view(np.int8))
    above = logits[:, 0] > network.layers[-1].quant.zero_point[0]
    cli("firmware", (network.unary("LOGISTIC") if sigmoid else network).save(Path("m.tflite")))
    assert 0 < above.sum() < 99
    assert_array_equal(classify(load("firmware/m/c"), pixels(99, 16), 1)[0], above)


def test_uint8_ends(cli, tool):
    tool("gcc")
    network = Network((6, 6, 1)).add("QUANTIZE").conv(4).dense(5).add("SOFTMAX").add("QUANTIZE")
    for index, scale in (0, 1 / 255), (-1, 1 / 256):
        network.layers[index] = replace(network.layers[index], dtype="uint8", quant=Quant.of(scale))
    model, images = network.save(Path("m.tflite")), pixels(9, 6, 6, 1)
    cli("firmware", model)
    expected = tflite_micro(model, images)
    assert_array_equal(CompiledRunner(model).outputs(images), expected / 256)
    assert_array_equal(classify(load("firmware/m/c"), images, 5)[1], expected.astype(int) - 128)
    assert "128 less" in " ".join(Path("firmware/m/c/model.h").read_text().replace("*", "").split())
    assert "uint8_t *input" in Path("firmware/m/tflm/model_tflm.h").read_text()


def test_a_damaged_file_is_refused_or_still_gives_c(tmp_path, damage):
    network = Network((6, 6, 2)).pad(((1, 0), (0, 1), (0, 0))).conv(4).pool().depthwise()
    model, refused = tmp_path / "model.tflite", []
    model.write_bytes(write_graph(network.binary("ADD", 3).mean().dense(3).add("SOFTMAX").graph))
    for _ in damage(model, 330):
        refused.append(True)
        with suppress(InputError):
            write_c(generator_graph(model), tmp_path)
            refused[-1] = False
    assert 0.2 < np.mean(refused) < 0.8
