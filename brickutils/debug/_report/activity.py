"""What flows through a graph on one batch: the outputs of its bricks, and their gradients."""

from collections import defaultdict
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from brickutils.debug._probing import values_of
from brickutils.debug._sources import Inputs
from brickutils.debug._statistics import Statistics, histogram_of
from brickutils.engine._traversal import variables_of
from brickutils.graph._annotations import CallAnnotation, get_application_call
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._flow import Box, Flow
from brickutils.graph._paths import Addresses
from brickutils.graph.roles import OUTPUT, has_roles

Facts = dict[str, Any]


def facts_of(value: np.ndarray) -> Facts:
    """Return what a card shows of an array."""
    statistics = Statistics.of(value)
    return {
        "type": f"{value.dtype} {value.shape}",
        "size": value.size,
        "counts": histogram_of(value),
        "zeros": statistics.zeros,
        **statistics.figures(),
    }


def _gradient_facts(gradient: np.ndarray) -> Facts:
    statistics = Statistics.of(gradient)
    return {"zeros": statistics.zeros, **statistics.figures()}


def activity_of(
    graph: ComputationGraph, flow: Flow, batch: Inputs, cost: Variable | None
) -> tuple[list[Facts], dict[Variable, Facts]]:
    """Return the facts of each input and output in order, and of each parameter's gradient."""
    numbers = {box: number for number, box in enumerate(flow.boxes)}
    outside, addresses = set(graph.variables), Addresses(graph.all_variables)
    # A model's graph also has the inputs of its auxiliary variables, which no batch need hold.
    needed = set(variables_of(graph.outputs))
    boxes = {**flow.variables, **_outputs(graph, flow, outside)}
    boxes = {
        x: box
        for x, box in boxes.items()
        if hasattr(x.type, "dtype") and (x in needed or x not in outside)
    }
    parameters = [] if cost is None else graph.parameters
    values, gradients = values_of(graph, [*boxes, *parameters], batch, cost, as_written=True)
    slopes = {x: _gradient_facts(gradient) for x, gradient in gradients.items()}
    # A box's results stay together, where the first of them is computed.
    turns = {boxes[x]: i for i, x in reversed([*enumerate(graph.all_variables)]) if x in boxes}
    outputs = []
    for x in sorted(filter(values.__contains__, boxes), key=lambda x: turns[boxes[x]]):
        value, box = values[x], boxes[x]
        if value.dtype.kind not in "biufc":
            continue
        # A brick in a loop has the shape of one step, and the statistics of all.
        steps, shape = value.shape[: value.ndim - x.ndim], value.shape[value.ndim - x.ndim :]
        outputs.append(
            {
                **facts_of(value),
                "path": addresses.of(x)
                if box.kind == "brick"
                else f"{box.name} {_of(box)}".strip(),
                "box": numbers[box],
                "type": f"{value.dtype} {shape}",
                "shape": str(shape),
                "steps": int(np.prod(steps)) if steps else None,
                "gradient": slopes.get(x),
            }
        )
    return outputs, {x: slopes[x] for x in parameters if x in slopes}


def _of(box: Box) -> str:
    return box.detail if box.kind == "dropout" and box.name == "dropout" else ""


def _outputs(graph: ComputationGraph, flow: Flow, outside: set[Variable]) -> dict[Variable, Box]:
    """Return the results that each brick hands to others, in the order of the calls."""
    by_box: defaultdict[Box, list[tuple[CallAnnotation, Variable]]] = defaultdict(list)
    for x in graph.all_variables:
        if has_roles(x, [OUTPUT]) and (call := get_application_call(x)):
            by_box[flow.bricks[call.brick]].append((call, x))
    found = {}
    for box, results in by_box.items():
        # What a brick calls of itself, such as its step and its first states, is left out.
        whole = [(c, x) for c, x in results if not c.caller or c.caller.brick is not c.brick]
        for _, x in sorted(whole or results, key=lambda pair: _turn(pair[0], pair[1], outside)):
            found[x] = box
    return found


def _turn(call: CallAnnotation, x: Variable, outside: set[Variable]) -> tuple[bool, bool, int]:
    return call.application.name.startswith("initial_"), x not in outside, call.serial
