"""Beam search for the likeliest outputs of a sequence generator."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.bricks.generation.generators import BaseSequenceGenerator
from brickutils.bricks.recurrent.base import initial_states_of
from brickutils.engine import function
from brickutils.engine.feeding import input_values
from brickutils.engine.traversal import behind_copies, clone_with, variables_of
from brickutils.engine.variables import is_graph_input
from brickutils.graph.annotations import get_application_call
from brickutils.graph.filter import VariableFilter
from brickutils.graph.paths import path_of
from brickutils.graph.roles import INPUT, OUTPUT, has_roles

Arrays = Mapping[str, np.ndarray]


class BeamSearch:
    """Searches with the generator whose ``generate`` gave ``samples``, its ``outputs``.

    The beam is as wide as the batch of the inputs, so give it copies of one example. The emitter
    needs a ``probs`` application, as `SoftmaxEmitter` has.
    """

    def __init__(self, samples: Variable) -> None:
        call = get_application_call(samples)
        self.generator: Any = call and call.brick
        if (
            not isinstance(self.generator, BaseSequenceGenerator)
            or call.application.name != "generate"
        ):
            raise ValueError(
                f"BeamSearch takes the outputs of a generator's generate(); got {path_of(samples)}."
            )
        given = {
            x.tag.name: x
            for x in variables_of([samples])
            if get_application_call(x) is call and has_roles(x, [INPUT])
        }
        step = self.generator.generate
        self.contexts = OrderedDict((name, given[name]) for name in step.contexts if name in given)
        self.context_names, self.state_names = list(self.contexts), list(step.states)
        given = {name: given[name] for name in (*self.contexts, *step.states) if name in given}
        self._initial = initial_states_of(step, call.metadata["batch_size"], given)
        start = [*self.contexts.values(), *self._initial.values()]
        self.inputs = [x for x in variables_of(start) if is_graph_input(x)]
        self.compiled = False

    def compile(self) -> None:
        """Compile the three functions of the search. `search` does so if need be."""
        start = {**self.contexts, **self._initial}
        current = {
            name: pt.tensor(name, dtype=x.dtype, shape=(None,) * x.ndim)
            for name, x in start.items()
        }
        step = self.generator.generate(iterate=False, as_dict=True, **current)
        is_probs = VariableFilter(
            applications=[self.generator.readout.emitter.probs], roles=[OUTPUT]
        )
        probabilities = is_probs(variables_of([step["outputs"]]))[0]
        chosen = step["outputs"].type()
        following = clone_with(
            [step[name] for name in self.state_names], {behind_copies(step["outputs"]): chosen}
        )
        arguments, loose = list(current.values()), {"on_unused_input": "ignore"}
        self._start = function(self.inputs, list(start.values()), **loose)
        self._costs = function(arguments, -pt.log(probabilities), **loose)
        self._advance = function([*arguments, chosen], following, **loose)
        self.compiled = True

    def compute_initial_states_and_contexts(
        self, inputs: Mapping[Any, Any]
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
        """Return the states after each hypothesis has emitted its one of ``outputs``."""
        following = self._advance(*self._arguments(contexts, states), outputs)
        return OrderedDict(zip(self.state_names, following, strict=True))

    def search(
        self,
        input_values: Mapping[Any, Any],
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
            ignore_first_eol: An end symbol as the first output does not end a sequence.
            as_arrays: Return the outputs, masks and costs of each step, all (time, hypothesis).
        """
        contexts, states, width = self.compute_initial_states_and_contexts(input_values)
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

    def _arguments(self, contexts: Arrays, states: Arrays) -> list[np.ndarray]:
        return [
            *map(contexts.__getitem__, self.context_names),
            *map(states.__getitem__, self.state_names),
        ]
