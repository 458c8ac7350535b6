"""Bricks that are made of transitions: in both directions, and on top of each other."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.bricks._composition.parallel import Fork
from brickutils.bricks._core.applications import BoundApplication, application
from brickutils.bricks._core.base import Brick
from brickutils.bricks._core.interfaces import Initializable
from brickutils.bricks._core.keeping import blank_copy
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks._dense.linear import Linear
from brickutils.bricks.recurrent._base import BaseRecurrent, recurrent
from brickutils.engine._types import Size
from brickutils.graph._paths import path_of

RECURRENTSTACK_SEPARATOR = "#"
"""What stands between a name and its level in a `RecurrentStack`, as in ``states#1``."""
# What the loop of a `recurrent` application takes.
_OPTIONS = ("iterate", "reverse", "return_initial_states", "n_steps", "batch_size", "scan_kwargs")


class Bidirectional(Initializable):
    """Runs a recurrent brick forwards and another backwards, and joins them on the last axis.

    The backward results are turned around, so that both halves of a step belong to the same input.

    Args:
        prototype: The recurrent brick of which the children ``forward`` and ``backward`` are
            copies, each with new parameters of its own.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.
    """

    _has_biases_below = True

    @lazy()
    def __init__(self, prototype: BaseRecurrent, **kwargs: Any) -> None:
        self.prototype = prototype
        forward, backward = blank_copy(prototype), blank_copy(prototype)
        forward.name, backward.name = "forward", "backward"
        super().__init__(children=[forward, backward, *kwargs.pop("children", ())], **kwargs)

    @application
    def apply(self, *args: object, **kwargs: object) -> list[Variable]:
        """Take what the prototype's ``apply`` does, and return each output twice as wide.

        So states of the shape (time, batch, dim) become (time, batch, 2·dim).
        ``reverse=True`` gives what the reversed sequences would. ``return_initial_states=True``
        puts a row with the initial states of both directions before the others.
        """
        if not kwargs.get("iterate", True):
            raise ValueError(
                f"{path_of(self)} reads a sequence from both ends, so it cannot take a single "
                "step. Give it whole sequences, and leave out iterate=False."
            )
        ahead, back = self.children[0].apply, self.children[1].apply
        forward = ahead(*args, as_list=True, **kwargs)
        backward = back(*args, as_list=True, **{**kwargs, "reverse": not kwargs.get("reverse")})
        turned = [x[::-1] for x in backward]
        if kwargs.get("return_initial_states"):
            for i, name in enumerate(back.outputs):
                if name in back.states:
                    turned[i] = self._turned_states(backward[i])
        return [pt.concatenate(halves, axis=-1) for halves in zip(forward, turned, strict=True)]

    def _turned_states(self, states: Variable) -> Variable:
        """Turn the steps around, and leave the initial state in front of them."""
        return pt.concatenate([states[:1], states[1:][::-1]])

    @apply.delegate
    def apply_delegate(self) -> BoundApplication:
        return self.children[0].apply

    def get_dim(self, name: str) -> int:
        return self.children[0].get_dim(name) * (2 if name in self.apply.outputs else 1)


class RecurrentStack(BaseRecurrent, Initializable):
    """Recurrent bricks on top of each other: the states of one are the inputs of the next.

    A `Fork` maps between two levels. The stack is itself a recurrent brick, and returns the outputs
    of all levels, from the bottom up. Those above level 0 have ``#level`` after their names, as in
    ``states#1``. All levels share the mask and the contexts.

    Args:
        transitions: The recurrent bricks, from the bottom up. Each gets ``#level`` added to its
            name.
        fork_prototype: The brick of which the forks are made. ``None`` means a `Linear`, with a
            bias unless ``skip_connections``.
        states_name: The name of the output that goes up to the next level.
        skip_connections: The upper levels take sequences of their own too, such as ``inputs#1``,
            which are added to what comes from below.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.
    """

    _has_biases_below = True

    def __init__(
        self,
        transitions: Sequence[BaseRecurrent],
        fork_prototype: Brick | None = None,
        states_name: str = "states",
        skip_connections: bool = False,
        **kwargs: Any,
    ) -> None:
        self.transitions = list(transitions)
        self.states_name = states_name
        self.skip_connections = skip_connections
        for level, transition in enumerate(self.transitions):
            transition.name += f"{RECURRENTSTACK_SEPARATOR}{level}"
        prototype = fork_prototype or Linear(use_bias=not skip_connections)
        self.forks = [
            Fork(self.normal_inputs(level), prototype=prototype, name=f"fork_{level}")
            for level in range(1, len(self.transitions))
        ]
        children = [*self.transitions, *self.forks, *kwargs.pop("children", ())]
        super().__init__(children=children, **kwargs)
        fed = range(len(self.transitions) if skip_connections else 1)
        masks = ["mask"] if "mask" in self._of_all("sequences") else []
        inputs = [x for i in fed for x in self.suffixes(self.normal_inputs(i), i)]
        self.apply.sequences = inputs + masks
        self.apply.states, self.apply.outputs = self._of_all("states"), self._of_all("outputs")
        self.apply.contexts = list(dict.fromkeys(x for t in transitions for x in t.apply.contexts))

    @staticmethod
    def suffix(name: str, level: int) -> str:
        """Return what a level's ``name`` is called in the stack."""
        return name if name == "mask" or not level else f"{name}{RECURRENTSTACK_SEPARATOR}{level}"

    @staticmethod
    def suffixes(names: Iterable[str], level: int) -> list[str]:
        """Return the `suffix` of each name but the mask's."""
        return [RecurrentStack.suffix(name, level) for name in names if name != "mask"]

    @staticmethod
    def split_suffix(name: str) -> tuple[str, int]:
        """Undo `suffix`."""
        own, separator, level = name.rpartition(RECURRENTSTACK_SEPARATOR)
        return (own, int(level)) if separator and level.isdigit() else (name, 0)

    def normal_inputs(self, level: int) -> list[str]:
        """Return the names of a level's sequences, but for the mask."""
        return [name for name in self.transitions[level].apply.sequences if name != "mask"]

    def _of_all(self, kind: str) -> list[str]:
        levels = enumerate(getattr(transition.apply, kind) for transition in self.transitions)
        return [self.suffix(name, level) for level, names in levels for name in names]

    def _push_allocation_config(self) -> None:
        for transition in self.transitions:
            transition.push_allocation_config()
        for fork, (below, above) in zip(self.forks, pairwise(self.transitions), strict=False):
            fork.input_dim = below.get_dim(self.states_name)
            fork.output_dims = above.get_dims(fork.output_names)

    def do_apply(self, *args: object, **kwargs: object) -> list[Variable]:
        """Apply the levels one after the other, each to the whole sequence or to one step."""
        names = [*self.apply.sequences, *self.apply.states, *self.apply.contexts]
        kwargs.update(zip(names, args, strict=False))
        options = {name: value for name, value in kwargs.items() if name in _OPTIONS}
        if strays := [name for name in kwargs if name not in (*names, *options)]:
            raise TypeError(f"{path_of(self)} takes {names}; got {strays}.")
        results: list[Variable] = []
        below = None
        for level, transition in enumerate(self.transitions):
            step = transition.apply
            keys = {name: self.suffix(name, level) for name in (*step.sequences, *step.states)}
            keys |= {name: name for name in step.contexts}
            given = {name: kwargs[key] for name, key in keys.items() if kwargs.get(key) is not None}
            if level:
                for name, value in self.forks[level - 1].apply(below, as_dict=True).items():
                    given[name] = given[name] + value if name in given else value
            outputs = step(as_dict=True, **given, **options)
            results += outputs.values()
            below = outputs[self.states_name]
            # The next level takes a sequence that lines up with the mask and the other inputs.
            below = below[1:] if options.get("return_initial_states") else below
            below = below[::-1] if options.get("reverse") else below
        return results

    @recurrent
    def low_memory_apply(self, *args: object, **kwargs: object) -> list[Variable]:
        """Like `apply`, in a single loop that goes through all levels at each step."""
        return self.do_apply(*args, iterate=False, **kwargs)

    @application
    def apply(self, *args: object, **kwargs: object) -> list[Variable]:
        """Take the bottom level's sequences, (time, batch, ...), and return all levels' outputs.

        It has the options of any `recurrent` application. ``low_memory=True`` goes through all
        levels in a single loop.
        """
        if kwargs.pop("low_memory", False):
            return self.low_memory_apply(*args, **kwargs)
        return self.do_apply(*args, **kwargs)

    @low_memory_apply.delegate
    def low_memory_apply_delegate(self) -> BoundApplication:
        return self.apply

    def get_dim(self, name: str) -> int:
        for transition in self.transitions:
            if name in transition.apply.contexts:
                return transition.get_dim(name)
        own, level = self.split_suffix(name)
        return self.transitions[level].get_dim(own)

    @application
    def initial_states(self, batch_size: Size, *args: object, **kwargs: object) -> list[Variable]:
        return [
            state
            for transition in self.transitions
            for state in transition.initial_states(batch_size, *args, as_list=True, **kwargs)
        ]

    @initial_states.property("outputs")
    def initial_states_outputs(self) -> list[str]:
        return self.apply.states
