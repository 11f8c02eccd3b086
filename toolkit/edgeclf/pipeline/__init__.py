"""The stages in order. Each checks its input before it imports TensorFlow."""
