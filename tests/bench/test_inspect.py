import json
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from edgeclf.contract import Scaling
from edgeclf.errors import InputError
from edgeclf.graph import cost
from edgeclf.graph.flatbuffer import pack, unpack
from edgeclf.graph.inspection import inspect_model
from edgeclf.graph.model import Constant, Graph, Layer, Quant
from edgeclf.graph.precision import precision
from edgeclf.graph.read import read_graph
from edgeclf.graph.write import write_graph
from tiny import SHAPE, make_bundle, to_onnx

CONV_MACS, DENSE_MACS = 10 * 8 * 16 * 27, 320 * 4
MACS = CONV_MACS + DENSE_MACS


def test_a_bundle_by_hand(cli, tiny_bundle):
    found = json.loads(cli("inspect", tiny_bundle.folder, "--json").stdout)
    keys = "op", "shape", "weight_bytes", "output_bytes", "macs"
    assert [[layer[key] for key in keys] for layer in found["layers"]] == [
        ["CONV_2D", [1, 10, 8, 16], 16 * 27 + 16 * 4, 1280, CONV_MACS],
        ["MAX_POOL_2D", [1, 5, 4, 16], 0, 320, 0],
        ["FULLY_CONNECTED", [1, 4], 320 * 4 + 4 * 4, 4, DENSE_MACS],
        ["SOFTMAX", [1, 4], 0, 4, 0],
    ]
    assert (found["macs"], found["peak_activation_bytes"]) == (MACS, 360 + 1280)
    assert (found["precision"], found["microcontroller"]) == ("integer-only", [])
    assert (found["inputs"][0]["zero_point"], found["contract"]["height"]) == (-128, 12)


def test_each_file_of_a_bundle_says_how_to_feed_it(cli, tmp_path):
    bundle = make_bundle(tmp_path, scaling=Scaling(low=-1))
    lite, ort, baseline = (cli("inspect", file).stdout for file in bundle.files[:3])
    assert max(map(len, (lite + ort + baseline).replace(str(tmp_path), "").splitlines())) <= 80
    lite, ort, baseline = (" ".join(text.split()) for text in (lite, ort, baseline))
    assert "12×10×3 RGB" in lite and "pixel - 128" in lite and "ankle boot" in lite
    assert "feed the pixels" in ort and "integer-only; in float: Softmax" in ort
    assert "0..255 to -1..1" in baseline


def variants(bundle):
    floats, integers = read_graph(bundle.baseline).layers, read_graph(bundle.tflite).layers
    edged = (
        floats[0],
        replace(integers[0], op="QUANTIZE", inputs=(0,)),
        *(replace(layer, inputs=(layer.inputs[0] + 1,)) for layer in integers[1:]),
        Layer("DEQUANTIZE", (5,), (4,)),
    )
    weights = Constant(integers[3].kernel, Quant.of(1))
    return {
        "float": floats,
        "int8": integers,
        "float edges": edged,
        "int8 weights": (*floats[:3], replace(floats[3], weights=weights), floats[4]),
        "float softmax": (*edged, Layer("SOFTMAX", (6,), (4,))),
    }


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("float", "float"),
        ("int8", "integer-only"),
        ("float edges", "integer-only"),
        ("int8 weights", "hybrid"),
        ("float softmax", "hybrid"),
    ],
)
def test_precision(tiny_bundle, tmp_path, name, expected):
    graph = Graph(variants(tiny_bundle)[name])
    (tmp_path / "model.tflite").write_bytes(write_graph(graph))
    assert precision(graph) == inspect_model(tmp_path / "model.tflite").precision == expected


def test_every_output_stays_alive(tiny_bundle, tmp_path):
    model = unpack(tiny_bundle.tflite)
    model.subgraphs[0].outputs = [0, 4]
    (tmp_path / "two.tflite").write_bytes(pack(model))
    assert inspect_model(tmp_path / "two.tflite").peak_activation_bytes == 360 + 1280 + 320


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter([{"image": np.random.default_rng(0).random((1, *SHAPE), np.float32)}])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("float", "float"),
        ("QDQ", "integer-only"),
        ("QOperator", "integer-only"),
        ("dynamic", "hybrid"),
    ],
)
def test_every_onnx_form_has_the_same_macs(tiny_bundle, tmp_path, form, expected):
    file = tmp_path / "model.onnx"
    file.write_bytes(to_onnx(read_graph(tiny_bundle.baseline), batch="N"))
    if form == "dynamic":
        quantization.quantize_dynamic(file, file)
    elif form != "float":
        kind, uint8 = quantization.QuantFormat[form], quantization.QuantType.QUInt8
        quantization.quantize_static(file, file, Calibration(), kind, activation_type=uint8)
    found = inspect_model(file)
    assert (found.macs, found.precision) == (MACS, expected)
    assert found.inputs[0].shape == (None, *SHAPE)


def onnx_file(tmp_path, text):
    header = '<ir_version: 8, opset_import: ["": 17]>'
    onnx.save(onnx.parser.parse_model(header + text), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize(
    ("source", "weights", "node", "macs"),
    [
        ("1,8,5,5", "8,1,3,3", "Conv<group=8>", 9 * 72),
        ("1,4,5,5", "4,6,3,3", "ConvTranspose", 25 * 216),
        ("2,3,5", "5,7", "MatMul", 2 * 3 * 5 * 7),
        ("5,3", "7,5", "Gemm<transA=1, transB=1>", 3 * 5 * 7),
        ("N,8,H,W", "8,8,3,3", "Conv", None),
    ],
)
def test_onnx_macs(cli, tmp_path, source, weights, node, macs):
    text = f"g (float[{source}] x, float[{weights}] w) => (float[] y) {{ y = {node}(x, w) }}"
    assert inspect_model(onnx_file(tmp_path, text)).macs == macs
    assert (f"{macs:,} MACs" if macs else "unknown") in cli("inspect", "model.onnx").stdout


def test_weights_outside_the_models_folder_are_refused(tiny_bundle, tmp_path):
    (tmp_path / "private").write_text("not weights")
    model, file = onnx.load(tiny_bundle.onnx), tmp_path / "inner/model.onnx"
    model.graph.initializer[2].external_data.add(key="location", value="../private")
    file.parent.mkdir()
    file.write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="outside its own folder"):
        inspect_model(file)


@pytest.mark.parametrize("kind", ["tflite", "onnx"])
def test_a_flipped_byte_is_described_or_refused(tiny_bundle, tmp_path, damage, kind):
    (path := tmp_path / f"model.{kind}").write_bytes(getattr(tiny_bundle, kind).read_bytes())
    described = []
    for _ in damage(path, 450):
        described.append(None)
        with suppress(InputError):
            described[-1] = inspect_model(path)
    assert any(described) and not all(described)


def test_real_models_agree_with_graph_and_across_formats(shared):
    for file in (shared / "models").glob("*.tflite"):
        found, graph = inspect_model(file), read_graph(file)
        assert found.macs == cost.macs(graph)
        assert found.peak_activation_bytes == cost.peak_activation_bytes(graph)
        assert found.precision == ("float" if "float" in file.name else "integer-only")
    found = inspect_model(shared / "models/fashion-cnn.stock.int8.onnx")
    assert found.macs == 26 * 26 * 32 * 9 + 11 * 11 * 64 * 288 + 1600 * 128 + 128 * 10


def test_only_the_formats_own_library_is_imported(tiny_bundle):
    script = (
        "import pathlib, sys; from edgeclf.graph.inspection import inspect_model;"
        "inspect_model(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script, tiny_bundle.tflite], text=True)
    assert not {"tensorflow", "onnx", "onnxruntime"} & set(modules.split())
