"""Models <-> ONNX graphs. Every module here needs the `onnx` extra.

writer.py makes the graph with writer_graph.py, and its input columns with writer_inputs.py. reader.py goes
through a graph's operators, which reader_operators.py applies to the values of reader_values.py.
"""
