"""Each way of running the generated C, as rows of outputs to compare with TFLite Micro's."""

import subprocess
from pathlib import Path

import numpy as np

from edgeclf.bench.emulator import run_emulated
from edgeclf.data.load import load_dataset
from edgeclf.firmware.generate import write_c
from edgeclf.firmware.support import generator_graph

STRICT = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror")
SHARED_MODELS = {
    "fashion-strided": "fashion-mnist",
    "fashion-slim": "fashion-mnist",
    "fashion-cnn.stock": "fashion-mnist",
    "fashion-cnn.sparse": "fashion-mnist",
    "mnist-mlp.stock": "mnist.npz",
    "cifar10-cnn.stock": "cifar10-lossless-1000.npz",
    "resnet8": "cifar10-lossless-1000.npz",
}


def shared_case(shared, name, count=500):
    """The model, and its first test images as int8 rows."""
    images = load_dataset(shared / "data" / SHARED_MODELS[name], test_only=True).test.images
    rows = (images[:count] ^ 0x80).view(np.int8).reshape(count, -1)
    return shared / "models" / f"{name}.int8.tflite", rows


def sanitized(model, inputs, folder, compiler="gcc"):
    """The portable path under AddressSanitizer and UBSan."""
    write_c(generator_graph(model), folder)
    checks = "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    sources = "model.c", "self_test.c", Path(__file__).with_name("pipe.c")
    subprocess.run(
        [compiler, *STRICT, *checks, "-I.", *sources, "-o", "pipe"], cwd=folder, check=True
    )
    done = subprocess.run(folder / "pipe", input=inputs.tobytes(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return np.frombuffer(done.stdout, np.int8).reshape(len(inputs), -1)


def emulated(model, inputs, target="cortex-m4", *flags):
    return run_emulated(model, target, inputs, *STRICT, *flags)[1]
