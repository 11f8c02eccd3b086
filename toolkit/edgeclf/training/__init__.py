"""The only code that imports TensorFlow, Keras, tfmot or tf2onnx."""
