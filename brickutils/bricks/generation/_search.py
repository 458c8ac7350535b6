"""Beam search for the likeliest outputs of a sequence generator."""

from collections import OrderedDict
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pytensor.graph.basic import Variable

from brickutils.bricks.generation._generators import BaseSequenceGenerator
from brickutils.bricks.generation._steps import GeneratorStep
from brickutils.engine import function
from brickutils.engine._feeding import input_values
from brickutils.engine._ops.logarithms import log_of
from brickutils.engine._traversal import variables_of
from brickutils.engine._variables import is_graph_input
from brickutils.graph._annotations import get_application_call
from brickutils.graph._paths import path_of

Arrays = Mapping[str, np.ndarray]


class BeamSearch:
    """Searches for the likeliest sequences of a `SequenceGenerator`.

    The beam is as wide as the batch of the inputs, so give it copies of one example. The emitter
    needs a ``probs`` application, as `SoftmaxEmitter` has.

    Args:
        samples: The result named ``outputs`` of the generator's ``generate``. The search runs the
            step as it is in that graph, so it follows changes such as those of
            `ComputationGraph.replace`.
    """

    def __init__(self, samples: Variable) -> None:
        call: Any = get_application_call(samples)
        self.generator: Any = call and call.brick
        is_generator = isinstance(self.generator, BaseSequenceGenerator)
        if not is_generator or call.application.name != "generate":
            raise ValueError(
                f"BeamSearch takes the outputs of a generator's generate(); got {path_of(samples)}."
            )
        self._step = step = GeneratorStep(samples)
        self.contexts = OrderedDict(step.contexts)
        self.context_names, self.state_names = list(step.contexts), list(step.initial)
        start = [*step.contexts.values(), *step.initial.values()]
        self.inputs = [x for x in variables_of(start) if is_graph_input(x)]
        self.compiled = False

    def compile(self) -> None:
        """Compile the three functions of the search. `search` does so if need be."""
        step, compiled = self._step, partial(function, on_unused_input="ignore")
        start, arguments = {**step.contexts, **step.initial}, list(step.current.values())
        self._start = compiled(self.inputs, list(start.values()))
        self._costs = compiled(arguments, -log_of(step.probabilities))
        self._advance = compiled([*arguments, step.chosen], step.following)
        self.compiled = True

    def compute_initial_states_and_contexts(
        self, inputs: Mapping[Variable | str, ArrayLike]
    ) -> tuple[Arrays, Arrays, int]:
        """Return the contexts, the first states and the beam's width, given the inputs' values."""
        if not self.compiled:
            self.compile()
        given = input_values(self.inputs, inputs)
        values = iter(self._start(*(given[x] for x in self.inputs)))
        contexts = OrderedDict(zip(self.context_names, values, strict=False))
        states = OrderedDict(zip(self.state_names, values, strict=True))
        return contexts, states, len(states["outputs"])

    def compute_logprobs(self, contexts: Arrays, states: Arrays) -> np.ndarray:
        """Return the negative log-probability of each next output, for each hypothesis."""
        return self._costs(*self._arguments(contexts, states))

    def compute_next_states(self, contexts: Arrays, states: Arrays, outputs: np.ndarray) -> Arrays:
        """Return the states after a step. ``outputs`` has the class that each hypothesis emits."""
        following = self._advance(*self._arguments(contexts, states), outputs)
        return OrderedDict(zip(self.state_names, following, strict=True))

    def search(
        self,
        input_values: Mapping[Variable | str, ArrayLike],
        eol_symbol: int,
        max_length: int,
        ignore_first_eol: bool = False,
        as_arrays: bool = False,
    ) -> tuple[Any, ...]:
        """Return the sequences, with their end symbols, and their costs; the best first.

        A cost is a sum of negative log-probabilities, with no length penalty. A finished hypothesis
        keeps its place and its cost.

        Args:
            input_values: Arrays by input variable, or by name.
            eol_symbol: The class that ends a sequence.
            max_length: The most steps to take.
            ignore_first_eol: An end symbol as the first output does not end a sequence.
            as_arrays: Return the outputs, masks and costs of each step, all (time, hypothesis).
        """
        contexts, states, width = self.compute_initial_states_and_contexts(input_values)
        self._check_copies(contexts, states, width)
        outputs, masks, costs = (np.zeros((0, width), dtype) for dtype in ("int64", float, float))
        # All hypotheses start alike, so at first only one of them may grow.
        totals = np.where(np.arange(width) == 0, 0.0, np.inf)
        alive = np.ones(width, bool)
        while len(outputs) < max_length and alive[np.isfinite(totals)].any():
            step_costs = np.array(self.compute_logprobs(contexts, states), float)
            if np.isnan(step_costs).any():
                raise ValueError(f"{path_of(self.generator)} gives NaN. Was it initialized?")
            step_costs[~alive] = np.where(np.arange(step_costs.shape[1]) == eol_symbol, 0, np.inf)
            candidates = totals[:, None] + step_costs
            best = np.argsort(candidates, axis=None, kind="stable")[:width]
            parents, symbols = np.unravel_index(best, candidates.shape)
            totals = candidates[parents, symbols]
            outputs = np.vstack([outputs[:, parents], symbols])
            masks = np.vstack([masks[:, parents], alive[parents]])
            costs = np.vstack([costs[:, parents], step_costs[parents, symbols]])
            states = {name: state[parents] for name, state in states.items()}
            states = self.compute_next_states(contexts, states, symbols)
            alive = (symbols != eol_symbol) | (ignore_first_eol and len(outputs) == 1)
        # A wide beam may have more places than there are sequences.
        result = tuple(array[:, np.isfinite(totals)] for array in (outputs, masks, costs))
        return result if as_arrays else self.result_to_lists(result)

    @staticmethod
    def result_to_lists(result: tuple[np.ndarray, ...]) -> tuple[list[list[int]], list[float]]:
        """Turn what `search` gives with ``as_arrays`` into what it gives without."""
        outputs, masks, costs = (array.T for array in result)
        sequences = [row[mask > 0].tolist() for row, mask in zip(outputs, masks, strict=True)]
        return sequences, costs.sum(axis=1).tolist()

    def _check_copies(self, contexts: Arrays, states: Arrays, width: int) -> None:
        """A hypothesis moves from place to place, so each place must hold the same example."""
        declared = {k: x for k, x in contexts.items() if k in self.generator.generate.contexts}
        for name, value in {**declared, **states}.items():
            axes = [0] if name in states else [i for i, n in enumerate(value.shape) if n == width]
            alike = (np.allclose(value, value.take([0], i), 1e-3, 1e-4, True) for i in axes)
            if axes and not any(alike):
                raise ValueError(
                    f"{path_of(self.generator)}/{name} differs within the batch, whose {width} "
                    "places are those of one beam. Give copies of one example, without dropout, "
                    "and search for each example in turn."
                )

    def _arguments(self, contexts: Arrays, states: Arrays) -> list[np.ndarray]:
        return [contexts[k] for k in self.context_names] + [states[k] for k in self.state_names]
