"""TensorFlow and Keras 3, imported without their log noise. Import them from here."""

import logging
import os

from edgeclf.runtimes.quiet import quiet

if not logging.getLogger("edgeclf").isEnabledFor(logging.DEBUG):
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    for name in ("absl", "tensorflow", "tf2onnx"):
        logging.getLogger(name).addFilter(lambda record: False)
# The converter traces TensorFlow functions, whichever backend the user's Keras prefers.
os.environ["KERAS_BACKEND"] = "tensorflow"

with quiet():
    import keras
    import tensorflow as tf

    tf.config.list_logical_devices()

__all__ = ["keras", "tf"]
