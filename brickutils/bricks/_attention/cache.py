"""What causal attention keeps of earlier steps, so that sampling computes each step once."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise

from brickutils.bricks._core.base import Brick
from brickutils.engine._loops.scanning import loop_depth
from brickutils.engine._storing import stored_in
from brickutils.graph._paths import path_of

# Steps are read in multiples of this, as JAX compiles again for each new shape.
_GRAIN = 32


class KeyValueCache:
    """The keys, values and masks of the steps so far, for each attention that is given it.

    Pass it as ``cache=`` to a causal `MultiHeadAttention` or `TransformerBlock`; one cache serves
    all layers. Each call of the compiled function then takes only the new steps, be they a whole
    prompt or one token, and gives what the pass over all steps would give for them. A call that
    fails stores nothing.

    Args:
        length: The most steps that it can hold. The memory for all of them is set aside at once.
        batch_size: How many sequences each call brings. `reset` and `select` can change it.
    """

    def __init__(self, length: int, batch_size: int = 1) -> None:
        self.length, self.batch_size = _count("length", length), _count("batch_size", batch_size)
        self._steps = pytensor.shared(np.int64(0), "cached_steps")
        self._steps_of: dict[Brick, SharedVariable] = {}
        self._arrays: dict[tuple[Brick, str], SharedVariable] = {}

    @property
    def steps(self) -> int:
        """How many steps it holds."""
        return int(self._steps.get_value())

    def positions(self, input_: Variable) -> Variable:
        """Return the position of each new step, on the first axis of ``input_``, counted from 0."""
        if loop_depth():
            raise ValueError(
                "A KeyValueCache advances with each call of a function, and not inside a scan. "
                "Compile one step, and call that in a Python loop."
            )
        end = stored_in(self._steps, self._steps + input_.shape[0])
        message = (
            f"The KeyValueCache has no room for more than {self.length} steps. "
            "Give it a greater length, or call reset() to start a new sequence"
        )
        return CheckAndRaise(ValueError, message)(
            self._steps + pt.arange(input_.shape[0]), end <= self.length
        )

    def reset(self, batch_size: int | None = None) -> None:
        """Forget all steps. The next sequences may have another ``batch_size``."""
        if batch_size is not None:
            self.batch_size = _count("batch_size", batch_size)
        for counter in self._steps, *self._steps_of.values():
            counter.set_value(np.int64(0))
        for array in self._arrays.values():
            features = array.get_value(borrow=True).shape[2:]
            array.set_value(self._zeros(features, array.dtype), borrow=True)

    def select(self, indices: Sequence[int] | np.ndarray) -> None:
        """Go on with the sequences at ``indices``, which may repeat, as in a beam search."""
        chosen = np.arange(self.batch_size)[np.asarray(indices)]
        if chosen.ndim != 1 or not len(chosen):
            raise ValueError(f"Select a list of one or more sequences; got {indices!r}.")
        self.batch_size, steps = len(chosen), self.steps
        for array in self._arrays.values():
            old = array.get_value(borrow=True)
            new = self._zeros(old.shape[2:], array.dtype)
            new[:steps] = old[:steps, chosen]
            array.set_value(new, borrow=True)

    def _zeros(self, features: Sequence[int], dtype: str) -> np.ndarray:
        return np.zeros((self.length, self.batch_size, *features), dtype)

    def _extended(
        self, brick: Brick, keys: Variable, values: Variable, mask: Variable | None
    ) -> list[Variable]:
        """Store the new steps of ``brick``, and return all its keys and values, and who sees them.

        The last is (new step, stored step, batch). Some empty steps at the end are seen by none.
        """
        path, dim = path_of(brick), brick.get_dim("output")
        clash = (
            f"{path} is applied twice with one KeyValueCache, in one function. "
            "Give each of those applications a cache of its own."
        )
        own = self._steps_of.setdefault(brick, pytensor.shared(np.int64(0), "cached_steps"))
        end = stored_in(own, own + keys.shape[0], clash)
        positions = CheckAndRaise(
            ValueError,
            f"{path} has missed steps that its KeyValueCache has taken for other bricks. "
            "Compute all layers in each call, and reset() the cache to start again",
        )(self.positions(keys), pt.eq(own, self._steps))
        reach = pt.minimum((end + _GRAIN - 1) // _GRAIN * _GRAIN, self.length)

        def extended(name: str, new: Variable, *features: int) -> Variable:
            if (brick, name) not in self._arrays:
                zeros = self._zeros(features, new.dtype)
                self._arrays[brick, name] = pytensor.shared(zeros, f"cached_{name}", borrow=True)
            array = self._arrays[brick, name]
            new = CheckAndRaise(
                ValueError,
                f"{path} got a batch of another size than its KeyValueCache holds. "
                "Give the cache that batch_size, when you make it or in reset()",
            )(new, pt.eq(new.shape[1], array.shape[1]))
            return stored_in(array, array[positions].set(new), clash)[:reach]

        # Stored even without a mask, since another function may share the cache and have one.
        present = pt.ones(keys.shape[:2], "bool") if mask is None else pt.neq(mask, 0)
        past = pt.arange(reach) <= positions[:, None]
        seen = past[:, :, None] & extended("mask", present)
        return [extended("keys", keys, dim), extended("values", values, dim), seen]


def _count(name: str, value: int) -> int:
    if not isinstance(value, Integral) or value < 1:
        raise ValueError(f"The {name} of a KeyValueCache is a whole number from 1; got {value!r}.")
    return int(value)
