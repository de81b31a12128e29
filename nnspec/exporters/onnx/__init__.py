"""A model -> an ONNX graph. Every module here needs the `onnx` extra."""
