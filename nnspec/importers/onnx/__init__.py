"""An ONNX graph -> a model."""
