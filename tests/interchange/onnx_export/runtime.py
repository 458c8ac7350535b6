"""Holding an exported file, as ONNX Runtime runs it, to the compiled function."""

import numpy as np
import onnx
import onnxruntime

from brickutils import export_onnx, function
from brickutils.graph import for_inference


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def exported(outputs, folder):
    export_onnx(outputs, path := str(folder / "model.onnx"))
    onnx.checker.check_model(path, full_check=True)
    return session_of(path)


def assert_same(outputs, folder, *batches):
    """Each batch maps the inputs to their values."""
    session, inputs = exported(outputs, folder), list(batches[0])
    compiled = function(inputs, for_inference(outputs), on_unused_input="ignore")
    for batch in batches:
        feed = {x.name: np.asarray(batch[x], x.dtype) for x in inputs}
        pairs = zip(session.run(None, feed), compiled(*feed.values()), strict=True)
        for i, (found, expected) in enumerate(pairs):
            tolerance = 1e-12 if expected.dtype == "float64" else 2e-5
            np.testing.assert_allclose(
                found, expected, tolerance, tolerance, err_msg=f"output {i}", strict=True
            )
