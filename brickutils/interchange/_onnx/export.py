"""From outputs to a file: the inference graph, the passes, the forms, and the names at the ends."""

import os
from collections.abc import Iterable, Mapping

import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Variable

from brickutils._util.files import PathLike, check_writable
from brickutils._util.locking import making_graphs
from brickutils._util.optional import require
from brickutils.engine._passes import pipeline
from brickutils.engine._passes.matching import number_of
from brickutils.engine._passes.rewriting import is_tensor, observer
from brickutils.engine._passes.sizes import Origins
from brickutils.engine._storing import stored_values
from brickutils.engine._traversal import room_to_recurse, variables_of
from brickutils.engine._types import Variables
from brickutils.engine._variables import is_graph_input
from brickutils.graph import ComputationGraph, for_inference
from brickutils.graph._paths import path_of
from brickutils.interchange._onnx import forms
from brickutils.interchange._onnx.places import Places
from brickutils.interchange._onnx.writer import Writer


def export_onnx(
    outputs: Variable | Iterable[Variable] | Mapping[str, Variable] | ComputationGraph,
    path: PathLike,
) -> None:
    """Write the inference graph of ``outputs`` as an ONNX model, with the present parameters.

    Inputs keep their names, dtypes and free axes. Nodes and initializers are named by path.
    It needs the extra ``onnx``.

    Args:
        outputs: A variable, several, or a graph. Each keeps its name, with a number if that is
            taken. A dictionary gives them other names.
        path: The file to write, such as ``"model.onnx"``. Above 2 GB, the parameters go into a
            second file beside it, whose name starts alike and ends in ``.data``.

    Raises:
        ValueError: With the path of each operation that cannot be exported, such as a random
            draw. Nothing is written then, and an earlier file stays as it was.
    """
    require("onnx", "onnx")
    from brickutils.interchange._onnx.files import write

    check_writable(path)
    if isinstance(outputs, ComputationGraph):
        outputs = outputs.outputs
    given = ComputationGraph(outputs.values() if isinstance(outputs, Mapping) else outputs)
    if not given.outputs:
        raise ValueError("There is nothing to export. Give at least one output.")
    graph = ComputationGraph(for_inference(given.outputs))
    inputs = _inputs_by_name(graph.outputs)
    names = _output_names(given.outputs, inputs, outputs if isinstance(outputs, Mapping) else {})
    places = Places(graph)
    _refuse_state(graph.outputs, places)
    writer = Writer(places, [*inputs, *names])
    for name, x in inputs.items():
        writer.values[x] = writer.take_in(name, x.dtype, _dims(name, x))
    with making_graphs(), room_to_recurse(graph.outputs):
        token = observer.set(places.follow)
        try:
            lean = pipeline.optimized(graph.outputs, _has_form)
        finally:
            observer.reset(token)
        for name, x, value in zip(names, lean, writer.compute(lean), strict=True):
            writer.give_out(name, value, _dims(name, x))
    if writer.faults:
        listed = "".join(f"\n  {fault}." for fault in writer.faults)
        raise ValueError(
            f"Cannot export to {os.fspath(path)}:{listed}\n"
            "Export outputs that do not need these, or put an input in the place of one with "
            "ComputationGraph.replace."
        )
    used = writer.graph.prune()
    write(writer.graph, {name: x for name, x in writer.initializers.items() if name in used}, path)


def _has_form(node: Apply) -> bool:
    """Whether a shortcut stays closed. Any other is exported as its definition."""
    return forms.entrywise.is_plain_gelu(node) or forms.reductions.is_plain_softmax(node)


def _refuse_state(outputs: Variables, places: Places) -> None:
    """A compiled function would store these at each call, where the file would hold them still."""
    variables = variables_of(outputs)
    found = {path_of(x) for x in variables if getattr(x, "default_update", None) is not None}
    found |= {places.of(new.owner, "") or path_of(x) for x, new in stored_values(variables).items()}
    if found:
        raise ValueError(
            f"Cannot export {', '.join(sorted(found))}: an ONNX model keeps nothing from one call "
            "to the next. Build the outputs without a cache or a default_update."
        )


def _inputs_by_name(outputs: Variables) -> dict[str, Variable]:
    variables = variables_of(outputs)
    inputs = [x for x in variables if is_graph_input(x)]
    for x in (*inputs, *outputs):
        if not is_tensor(x) or x.dtype.startswith("complex"):
            raise TypeError(
                f"{x} is of the type {x.type}. Export a graph whose inputs and outputs are dense "
                "tensors of real numbers."
            )
    found: dict[str, Variable] = {}
    for x in inputs:
        if not x.name or found.setdefault(x.name, x) is not x:
            fault = f"Two inputs are named {x.name!r}" if x.name else f"The input {x} has no name"
            raise ValueError(
                f"{fault}, and an ONNX model is fed by name. Give each input a name of its own."
            )
    return found


def _output_names(
    outputs: Variables, inputs: Mapping[str, Variable], chosen: Mapping[str, Variable]
) -> list[str]:
    for key in chosen:
        if not (isinstance(key, str) and key) or key in inputs:
            raise ValueError(
                f"An output cannot be named {key!r}. Choose a string that no input is named."
            )
    wanted = list(chosen) or [x.name or "output" for x in outputs]
    names: list[str] = []
    for name in wanted:
        unique, count = name, 0
        while unique in inputs or unique in names or (count and unique in wanted):
            count += 1
            unique = f"{name}_{count}"
        names.append(unique)
    return names


def _dims(name: str, x: Variable) -> list[int | str]:
    """Return the sizes of an input or an output. A free axis is named for where it comes from."""
    dims: list[int | str] = []
    for axis in range(x.ndim):
        origin = Origins().of(x, axis)
        if isinstance(origin, Variable):
            size = number_of(pt.as_tensor_variable(origin))
            dims.append(f"{name}_axis_{axis}" if size is None else size)
        elif isinstance(origin[0], SharedVariable):
            dims.append(origin[0].get_value(borrow=True).shape[origin[1]])
        elif is_graph_input(origin[0]):
            dims.append(f"{origin[0].name}_axis_{origin[1]}")
        else:
            dims.append(f"{name}_axis_{axis}")
    return dims
