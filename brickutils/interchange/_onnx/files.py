"""Putting a graph on disk, whole or not at all."""

import glob
import os
import secrets
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import onnx
from onnx import external_data_helper, helper, numpy_helper

from brickutils._util.files import PathLike, is_device_or_pipe, replacing
from brickutils.engine._types import Array
from brickutils.interchange._onnx.writer import Graph, Port

OPSET = 18
# A protocol buffer holds less than 2 GiB, and the nodes need some of that.
MAX_INLINE = 2**31 - 2**26
# Shape inference reads the small arrays, and only from the model itself.
_MIN_EXTERNAL = 1024
# An array that starts at a page can be mapped into memory.
_PAGE = 4096
_TOKEN_BYTES = 4


def write(graph: Graph, initializers: Mapping[str, Array], path: PathLike) -> None:
    """Write the model to ``path``, and its arrays beside that if they do not fit in."""
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(
        _graph(graph),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="brickutils",
    )
    target = Path(os.path.realpath(path))
    outdated = _data_files_of(target)
    is_large = sum(x.nbytes for x in initializers.values()) + model.ByteSize() > MAX_INLINE
    if is_large and is_device_or_pipe(path):
        raise ValueError(f"A model over 2 GB takes two files, and {path} is none. Name a file.")
    with ExitStack() as undo:
        if is_large:
            # Under a new name, since an earlier model needs its own until it has been replaced.
            data = target.with_name(f"{target.name}.{secrets.token_hex(_TOKEN_BYTES)}.data")
            undo.callback(_remove_unless_used, data, target)
            initializers = _stored_apart(initializers, data, model.graph)
        for name, array in initializers.items():
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        with replacing(path) as staging:
            staging.write_bytes(model.SerializeToString())
            del model
            onnx.checker.check_model(staging)
        undo.pop_all()
    for data in outdated:
        # The model is in place by now, and a runtime may still hold the file open.
        with suppress(OSError):
            data.unlink()


def _data_files_of(model: Path) -> list[Path]:
    """Return the files of arrays that were written for the model that is there now."""
    pattern = f"{glob.escape(model.name)}.{'[0-9a-f]' * 2 * _TOKEN_BYTES}.data"
    found = list(model.parent.glob(pattern))
    content = model.read_bytes() if found and model.is_file() else b""
    return [x for x in found if x.name.encode() in content]


def _remove_unless_used(data: Path, model: Path) -> None:
    """An interruption may come just after the new model has taken its place."""
    if data not in _data_files_of(model):
        data.unlink(missing_ok=True)


def _stored_apart(
    arrays: Mapping[str, Array], data: Path, graph: onnx.GraphProto
) -> dict[str, Array]:
    """Write the large arrays to ``data``, point ``graph`` at them, and return the others."""
    small = {name: x for name, x in arrays.items() if x.nbytes < _MIN_EXTERNAL}
    with replacing(data) as staging, open(staging, "wb") as file:
        for name, x in arrays.items():
            if name in small:
                continue
            file.write(bytes(-file.tell() % _PAGE))
            tensor = graph.initializer.add(
                name=name, data_type=_code(x.dtype), dims=x.shape, raw_data=b""
            )
            external_data_helper.set_external_data(tensor, data.name, file.tell(), x.nbytes)
            tensor.ClearField("raw_data")
            file.write(np.ascontiguousarray(x, x.dtype.newbyteorder("<")).data)
    return small


def _graph(graph: Graph) -> onnx.GraphProto:
    nodes = []
    for kind, name, inputs, outputs, attributes in graph.nodes:
        nodes.append(node := helper.make_node(kind, inputs, outputs, name))
        node.attribute.extend(_attribute(*item) for item in attributes.items())
    ends = [[_port(port) for port in ports] for ports in (graph.inputs, graph.outputs)]
    return helper.make_graph(nodes, graph.name, ends[0], ends[1])


def _attribute(name: str, value: object) -> onnx.AttributeProto:
    if isinstance(value, Graph):
        value = _graph(value)
    return helper.make_attribute(name, _code(value) if isinstance(value, np.dtype) else value)


def _port(port: Port) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(port.name, _code(port.dtype), port.dims)


def _code(dtype: np.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)
