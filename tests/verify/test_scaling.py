from dataclasses import replace

import numpy as np
import onnx
import pytest

import tiny
from edgeclf.contract import InputContract, Scaling
from edgeclf.data.load import load_dataset
from edgeclf.data.scaling import to_float
from edgeclf.errors import InputError
from edgeclf.graph.model import DENSE, Constant, Graph, Layer
from edgeclf.graph.read import read_graph
from edgeclf.graph.write import write_graph
from edgeclf.runtimes.runner import open_runner
from edgeclf.verify.scaling import find_scaling
from faults import edit, swap_classes, values

CONTRACT = InputContract(height=12, width=10, channels=3)
TORCH = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return load_dataset(tiny.write_data(tmp_path_factory.mktemp("data") / "data.npz")).train


def trained_on(sample, scaling):
    inputs = to_float(sample.images, CONTRACT.model_copy(update={"scaling": scaling}))
    return write_graph(tiny.float_graph(inputs, sample.labels))


def find(model, sample, given=None, contract=CONTRACT):
    return find_scaling(model, sample, tiny.CLASSES, contract, given).model_dump()


@pytest.mark.parametrize(
    "scaling",
    [
        Scaling(),
        Scaling(low=-1),
        Scaling(high=255),
        Scaling(**TORCH),
        Scaling(high=255, mean=(103.939, 116.779, 123.68), bgr=True),
    ],
)
def test_the_range_is_found_and_named(sample, scaling, capsys):
    assert find(trained_on(sample, scaling), sample) == scaling.model_dump()
    assert f"--input-range {scaling.low:g},{scaling.high:g}" in capsys.readouterr().err


def test_the_range_is_found_under_a_given_mean_and_std(sample):
    scaling = Scaling(high=255, mean=(100.0,), std=(50.0,), bgr=True)
    given = Scaling(mean=(100.0,), std=(50.0,), bgr=True)
    assert find(trained_on(sample, scaling), sample, given) == scaling.model_dump()


def template_matcher(sample, gain):
    """Its answers do not depend on the input's gain or offset; only its confidence does."""
    means = np.stack([sample.images[sample.labels == i].mean(axis=0).ravel() for i in range(4)])
    weights = means - means.mean(axis=0)
    weights = (gain * (weights - weights.mean(axis=1, keepdims=True))).astype(np.float32)
    dense = Layer(DENSE, (0,), (4,), weights=Constant(weights))
    return write_graph(Graph((Layer("INPUT", (), tiny.SHAPE), dense)))


def test_likelihood_decides_between_equal_accuracies(sample):
    assert find(template_matcher(sample, 1 / 2000), sample)["high"] == 255


def test_with_no_clear_winner_it_asks(sample):
    with pytest.raises(InputError, match=r"No input range is clearly best(.|\n)*--input-range"):
        find(template_matcher(sample, 255 / 2000), sample)


def test_a_stated_range_is_kept(sample):
    given = Scaling(low=0.01, high=0.99)
    assert find(trained_on(sample, Scaling()), sample, given) == given.model_dump()


@pytest.mark.parametrize(("real", "stated"), [(255, 1), (1, 255)])
def test_a_plainly_wrong_range_is_refused(sample, real, stated):
    with pytest.raises(InputError, match=f"but .* with --input-range 0,{real};"):
        find(trained_on(sample, Scaling(high=real)), sample, Scaling(low=0, high=stated))


@pytest.mark.parametrize("given", [None, Scaling(low=0, high=255)])
def test_another_class_order_is_a_permutation(sample, tmp_path, given):
    (model := tmp_path / "m.tflite").write_bytes(trained_on(sample, Scaling(high=255)))
    edit(model, -1, swap_classes)
    with pytest.raises(InputError, match=r"permutation: it answers 'dog' for 'cat'(.|\n)*--labels"):
        find(model, sample, given)


def test_a_model_near_chance_is_refused(sample, tmp_path):
    (model := tmp_path / "m.tflite").write_bytes(trained_on(sample, Scaling()))
    edit(model, -1, lambda layer: values(layer, np.zeros_like))
    with pytest.raises(InputError, match="near chance"):
        find(model, sample)


def test_float_data_has_no_range(sample):
    floats = replace(sample, images=to_float(sample.images, CONTRACT))
    contract = CONTRACT.model_copy(update={"dtype": "float32"})
    assert find(trained_on(sample, Scaling()), floats, contract=contract) == Scaling().model_dump()


def test_a_model_that_takes_pixels_has_no_range(sample, tmp_path):
    model = onnx.load_from_string(tiny.to_onnx(read_graph(trained_on(sample, Scaling(high=255)))))
    cast = onnx.helper.make_node("Cast", ["pixels"], ["image"], to=onnx.TensorProto.FLOAT)
    model.graph.node.insert(0, cast)
    model.graph.input[0].name = "pixels"
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    onnx.save(model, tmp_path / "m.onnx")
    assert find(tmp_path / "m.onnx", sample) == Scaling().model_dump()


def test_bad_arguments(sample):
    model = trained_on(sample, Scaling())
    with pytest.raises(InputError, match="--mean and --std take 1 number, or 3"):
        find(model, sample, Scaling(mean=(1.0, 2.0)))
    with pytest.raises(InputError, match="has 4 classes and the data 5"):
        find_scaling(model, sample, "abcde", CONTRACT, None)


@pytest.mark.parametrize(
    ("name", "data", "high"),
    [("fashion-cnn", "fashion-mnist", 1), ("resnet8", "cifar10-lossless-1000.npz", 255)],
)
def test_real_models(shared, name, data, high):
    model = shared / f"models/{name}.float.tflite"
    dataset = load_dataset(shared / "data" / data, test_only=True)
    sample = dataset.test.take(np.arange(300))
    found = find_scaling(model, sample, dataset.classes, open_runner(model).contract, None)
    assert (found.low, found.high) == (0, high)
