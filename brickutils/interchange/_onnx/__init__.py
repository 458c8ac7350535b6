"""Writing a graph as an ONNX model: `export` has the steps, and `forms` the Ops."""
