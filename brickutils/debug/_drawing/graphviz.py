"""Drawing a graph into a file, in any format that Graphviz has."""

import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytensor.graph.basic import Apply, Variable
from pytensor.scan.op import Scan

from brickutils._util.files import PathLike, check_writable, replacing
from brickutils._util.stack import warn
from brickutils.debug._drawing.dot import Drawing, Style
from brickutils.debug._labels import labels_of
from brickutils.debug._sources import GraphSource, outputs_of
from brickutils.engine._loops.loop import Loop, loop_of, operation_of
from brickutils.engine._traversal import variables_of
from brickutils.graph._computation import ComputationGraph
from brickutils.training._loop.main_loop import MainLoop
from brickutils.training._tracking.hyperparameters import graph_of

default_colorCodes = {
    "Scan": "#fff27a",
    "Recurrence": "#fff27a",
    "IfElse": "#f3b0f3",
    "Dot": "#c9cdfb",
    "Elemwise": "#fde3e8",
    "Subtensor": "#f3e0fb",
    "Alloc": "#ffe0bd",
    "Shape": "#e8ddd0",
}
# These open a window, and write no file.
_WINDOWS = frozenset({"x11", "xlib", "gtk"})


def pydotprint(
    fct: GraphSource,
    outfile: PathLike | None = None,
    compact: bool = True,
    format: str = "png",
    with_ids: bool = False,
    high_contrast: bool = True,
    cond_highlight: str | bool | None = None,
    colorCodes: Mapping[str, str] | None = None,
    max_label_size: int = 70,
    scan_graphs: bool = False,
    var_with_name_simple: bool = False,
    print_output_file: bool = True,
    assert_nb_all_strings: int = -1,
    *,
    brick_depth: int | None = None,
    depth: int = -1,
) -> Path:
    """Draw a graph, with bricks as nested clusters and roles as colours. Return the file.

    It needs the extra ``draw`` and, for any format but ``dot``, Graphviz.

    Args:
        fct: A variable, graph, model, node or compiled function, or a list of them.
        outfile: By default ``brickutils_graph``. It gains the suffix of ``format``.
        compact: Whether to leave out unnamed results, and the copies that bricks make.
        format: Any that Graphviz has. Left as ``"png"``, a suffix such as ``.svg`` decides.
        with_ids: Whether to number the operations, in topological order.
        high_contrast: Whether colours fill a node, or only outline it.
        cond_highlight: The name of an ``ifelse``, or ``True`` for the last: marks what each of its
            branches needs.
        colorCodes: Colours by the name of an Op or of its class, over `default_colorCodes`.
        max_label_size: The most letters in one line of a label.
        scan_graphs: Whether to draw each loop's step too, in ``NAME_scan1.png`` and so on.
        var_with_name_simple: Whether a named variable goes without its roles and type.
        print_output_file: Whether to print the name of each file.
        assert_nb_all_strings: Unless negative, how many nodes the drawing must have.
        brick_depth: How many levels of bricks are open. Those below are folded into boxes.
        depth: How many operations to go back from the outputs; all, if negative.
    """
    if max_label_size < 4:
        raise ValueError(f"max_label_size must be at least 4; got {max_label_size}.")
    if brick_depth is not None and brick_depth < 0:
        raise ValueError(f"brick_depth is 0 or more, or None to fold nothing; got {brick_depth}.")
    outputs = outputs_of(graph_of(fct)[0] if isinstance(fct, MainLoop) else fct)
    path, format = destination(outfile, format)
    style = Style(
        {**default_colorCodes, **(colorCodes or {})},
        compact,
        with_ids,
        high_contrast,
        cond_highlight,
        max_label_size,
        var_with_name_simple,
        brick_depth,
        depth,
    )
    labels = labels_of(outputs)
    drawings = [Drawing(outputs, labels, style)]
    if scan_graphs:
        variables = ComputationGraph(outputs).all_variables
        loops = {operation_of(x): loop for x in variables if (loop := loop_of(x))}
        drawings += _steps(drawings[0], loops, labels, replace(style, depth=-1))
    if assert_nb_all_strings >= 0 and (count := drawings[0].node_count) != assert_nb_all_strings:
        raise AssertionError(f"The drawing has {count} nodes, not {assert_nb_all_strings}.")
    if isinstance(cond_highlight, str) and not any(x.highlighted for x in drawings):
        warn(f"No ifelse in the drawing has name={cond_highlight!r}, so none is marked.")
    for number, drawing in enumerate(drawings):
        stem = path.name.removesuffix(f".{format}")
        target = path.with_name(f"{stem}_scan{number}.{format}") if number else path
        write_drawing(drawing.graph, target, format)
        if print_output_file:
            print(f"Wrote {target}")
    return path


def pydotprint_variables(
    vars: GraphSource,
    outfile: PathLike | None = None,
    format: str = "png",
    depth: int = -1,
    high_contrast: bool = True,
    colorCodes: Mapping[str, str] | None = None,
    max_label_size: int = 50,
    var_with_name_simple: bool = False,
    **options: Any,
) -> Path:
    """`pydotprint`, as far as ``depth`` operations back from some variables. Return the file.

    Args:
        vars: The variable or the variables to draw the graph of.
        outfile: The file, which gains the suffix of ``format``. ``None`` means
            ``brickutils_graph``.
        format: Any that Graphviz has. Left as ``"png"``, a suffix such as ``.svg`` decides.
        depth: How many operations to go back; all, if negative.
        high_contrast: Whether colours fill a node, or only outline it.
        colorCodes: Colours by the name of an Op or of its class, over `default_colorCodes`.
        max_label_size: The most letters in one line of a label.
        var_with_name_simple: Whether a named variable goes without its roles and type.
        **options: The other arguments of `pydotprint`, such as ``brick_depth``.
    """
    return pydotprint(
        vars,
        outfile,
        format=format,
        depth=depth,
        high_contrast=high_contrast,
        colorCodes=colorCodes,
        max_label_size=max_label_size,
        var_with_name_simple=var_with_name_simple,
        **options,
    )


def _steps(
    outer: Drawing, loops: Mapping[Apply, Loop], labels: Mapping[Variable, str], style: Style
) -> Iterator[Drawing]:
    """Draw the step of each loop in ``outer``, and of the loops in those."""
    for node in outer.nodes:
        if loop := loops.get(node):
            changing = loop.dependents()
            given = {x for x in variables_of(loop.step) if x in labels and x not in changing}
            step = Drawing(loop.step, labels, style, given)
        elif isinstance(node.op, Scan):
            step = Drawing(list(node.op.inner_outputs), {}, style)
        else:
            continue
        yield step
        yield from _steps(step, loops, labels, style)


def destination(outfile: PathLike | None, format: str) -> tuple[Path, str]:
    """Return the file that a drawing goes to and its format, once it is known that it can."""
    path = Path("brickutils_graph" if outfile is None else outfile)
    suffix = path.suffix[1:] if format == "png" else ""
    if "dot" in (format, suffix):
        format = "dot"
    elif (program := shutil.which("dot")) is None:
        raise FileNotFoundError(
            f"Drawing {path if suffix else _with_suffix(path, format)} needs Graphviz, whose "
            'program dot is not on the PATH. Install it, as with "apt install graphviz" or '
            '"brew install graphviz", or pass format="dot".'
        )
    elif suffix in (formats := _formats_of(program)):
        format = suffix
    elif format not in formats:
        raise ValueError(f"Cannot draw {path} as {format!r}. Choose from {', '.join(formats)}.")
    path = _with_suffix(path, format)
    check_writable(path)
    return path, format


def write_drawing(graph: Any, path: Path, format: str) -> None:
    """Write a ``pydot.Dot``."""
    with replacing(path) as staging:
        graph.write(staging, format="raw" if format == "dot" else format, encoding="utf-8")


def _with_suffix(path: Path, format: str) -> Path:
    return path if path.name.endswith(f".{format}") else Path(f"{path}.{format}")


def _formats_of(program: str) -> list[str]:
    # It lists its formats as it refuses one.
    refusal = subprocess.run(
        [program, "-T?"], input="", capture_output=True, text=True, errors="replace", check=False
    )
    return [x for x in refusal.stderr.rpartition(":")[2].split() if x not in _WINDOWS]
