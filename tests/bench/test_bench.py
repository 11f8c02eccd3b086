import gzip
import json
import shutil

import onnx
import pytest

from edgeclf.bench import standalone
from edgeclf.bench.api import bench_files
from edgeclf.errors import InputError
from edgeclf.graph.flatbuffer import pack, unpack

QUICK = "--seconds", "0.01"
MACS = 10 * 8 * 16 * 27 + 5 * 4 * 16 * 4


def test_a_bundle_is_its_two_models_and_its_baseline(cli, tiny_bundle, tmp_path):
    shutil.copytree(tiny_bundle.folder, tmp_path / "exported/tiny")
    rows = json.loads(cli("bench", *QUICK, "--json").stdout)["timings"]
    assert [row["runtime"].split()[0] for row in rows] == ["LiteRT", "ONNX", "LiteRT"]
    for row, file in zip(rows, tiny_bundle.files[:3], strict=True):
        content = file.read_bytes()
        assert row["file"] == f"exported/tiny/{file.name}"
        assert (row["bytes"], row["gzip_bytes"]) == (len(content), len(gzip.compress(content)))
        assert (row["macs"], row["threads"]) == (MACS, 1)
        assert 0 < row["median_us"] <= row["p95_us"] <= row["p99_us"]
        assert min(row["load_ms"], row["first_us"], row["overhead_us"]) > 0
        assert 0 < row["added_bytes"] < row["peak_bytes"]


def test_the_table_tells_files_of_one_name_apart(cli, tiny_bundle, tmp_path):
    files = [tmp_path / folder / "model.int8.tflite" for folder in ("old", "-new one")]
    for file in files:
        file.parent.mkdir()
        shutil.copy(tiny_bundle.tflite, file)
    text = cli("bench", *files, "--threads", "1,2", *QUICK).stdout
    rows = [line.split()[2] for line in text.splitlines() if line.startswith("-new one/model")]
    assert rows == ["LiteRT", "1", "2", "1", "2"]
    assert standalone.cpu_name() in text and "subtracted" in text
    assert max(map(len, text.splitlines())) <= 80


def test_a_target_emulates_a_bundles_tflite(cli, tiny_bundle, tool):
    tool("qemu-system-arm")
    result = cli("bench", tiny_bundle.folder, "--target", "cortex-m4", "--json")
    (cost,) = json.loads(result.stdout)["emulated"]
    assert (cost["file"], cost["macs"]) == (str(tiny_bundle.tflite), MACS)
    assert cost["instructions"] > MACS / 2


def test_weights_beside_an_onnx_file_count(tiny_bundle, tmp_path):
    model, file = onnx.load(tiny_bundle.onnx), tmp_path / "model.onnx"
    onnx.save(model, file, save_as_external_data=True, location="weights")
    (timing,) = bench_files([file], seconds=0.01)
    assert timing.bytes == file.stat().st_size + (tmp_path / "weights").stat().st_size


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["gone.tflite"], "gone.tflite"),
        (["."], "not a bundle"),
        ([], "no bundle"),
        (["--threads", "0"], "--threads"),
        (["--threads", "two"], "--threads"),
        (["--seconds", "nan"], "--seconds"),
        (["--python", "python"], "--on"),
        (["--target", "cortex-m4", "--write-runner", "run.py"], "only one"),
    ],
)
def test_bad_usage(cli, arguments, words):
    assert words in cli("bench", *arguments, code=2).stderr


@pytest.mark.parametrize("command", ["bench", "inspect"])
@pytest.mark.parametrize("kind", ["tflite", "onnx"])
@pytest.mark.parametrize("length", [0, 9, 1000])
def test_a_truncated_file_is_named(cli, tiny_bundle, tmp_path, command, kind, length):
    (tmp_path / f"cut.{kind}").write_bytes(getattr(tiny_bundle, kind).read_bytes()[:length])
    assert f"cut.{kind}" in cli(command, f"cut.{kind}", code=2).stderr


def test_a_file_that_the_runtime_refuses_is_named(tiny_bundle, tmp_path):
    model = unpack(tiny_bundle.tflite)
    model.operatorCodes[0].builtinCode = model.operatorCodes[0].deprecatedBuiltinCode = 32
    model.operatorCodes[0].customCode = b"edgetpu-custom-op"
    (tmp_path / "tpu.tflite").write_bytes(pack(model))
    with pytest.raises(InputError, match=r"tpu\.tflite cannot run here: .*edgetpu"):
        bench_files([tmp_path / "tpu.tflite"], seconds=0.01)


def test_a_file_that_crashes_the_runtime_is_named(tiny_bundle, tmp_path):
    model = unpack(tiny_bundle.baseline)
    model.subgraphs[0].operators[0].inputs = [-1, *model.subgraphs[0].operators[0].inputs[1:]]
    model.subgraphs[0].operators[1].inputs = [-1]
    (tmp_path / "crash.tflite").write_bytes(pack(model))
    with pytest.raises(InputError, match=r"crash\.tflite"):
        bench_files([tmp_path / "crash.tflite"], seconds=0.01)


def test_a_free_batch_is_one_but_a_free_size_is_refused(tiny_bundle, tmp_path):
    lite, model = unpack(tiny_bundle.tflite), onnx.load(tiny_bundle.onnx)
    dims = model.graph.input[0].type.tensor_type.shape.dim
    dims[0].dim_param = "batch"
    assert standalone.OnnxRuntime(model.SerializeToString(), 1).inputs[0][0] == (1, 12, 10, 3)
    dims[1].dim_param = "height"
    source = lite.subgraphs[0].tensors[0]
    source.shapeSignature = [-1, -1, -1, 3]
    assert standalone.LiteRT(pack(lite), 1).inputs[0][0] == (1, 12, 10, 3)
    source.shape = [1, 1, 1, 3]
    for name, content in (("free.onnx", model.SerializeToString()), ("free.tflite", pack(lite))):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match="no fixed size"):
            bench_files([tmp_path / name], seconds=0.01)
