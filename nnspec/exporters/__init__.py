"""A model -> ONNX, C and MATLAB files."""
