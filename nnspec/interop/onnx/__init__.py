"""Models <-> ONNX graphs. Every module here needs the `onnx` extra."""
