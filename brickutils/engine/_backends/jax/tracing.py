"""Running a graph under JAX's tracer.

A value is *concrete*, and held by NumPy, if it follows from shapes and constants; otherwise it is
traced. So a shape may be computed in any way, and JAX still sees plain numbers.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.traversal import toposort
from pytensor.printing import Print
from pytensor.scalar.basic import ScalarType
from pytensor.tensor.basic import Alloc, AllocEmpty

from brickutils.engine._backends.jax.residence import as_key
from brickutils.engine._dtypes import dtype_of
from brickutils.engine._interpreter import Interpreter
from brickutils.engine._passes.branches import branches_of, unconditional
from brickutils.engine._types import Variables
from brickutils.engine._versions import IfElse

# A traced array or a concrete one.
Value: TypeAlias = jax.Array | np.ndarray
# These have a form even for concrete inputs: they may print, or fill a large array.
_NEVER_FOLDED = (Print, HasInnerGraph, Alloc, AllocEmpty)


class Untraceable(Exception):
    """The graph needs something that a compiled JAX function cannot do."""


class Question(Exception):
    """Tracing can go on only once the traced ``value`` has been computed."""

    def __init__(self, value: jax.Array) -> None:
        self.value = value


@functools.singledispatch
def lower(op: Op, node: Apply, trace: "Trace", *inputs: Any) -> Any:
    """Return the output of ``node``, or a list of them. Other modules register the forms."""
    raise Untraceable(f"{op} has no JAX form")


def is_traced(value: object) -> bool:
    """Whether JAX holds ``value``."""
    return isinstance(value, jax.Array)


def with_numpy(node: Apply, inputs: Sequence[Any]) -> list[Any]:
    """Return the outputs of ``node`` for concrete ``inputs``."""
    given = zip(node.inputs, inputs, strict=True)
    values = {x: np.asarray(y)[()] if isinstance(x.type, ScalarType) else y for x, y in given}
    return Interpreter(values).results(node.outputs)


class Trace:
    """One pass through a graph.

    Compiled code cannot raise. So ``status`` is 0 until a check fails, and from then on the
    number of its error, counted from 1 in ``errors``.

    Args:
        answers: The values of the questions that earlier passes have ended with.
        optimized: Returns an Op's inner graph, rewritten.
    """

    def __init__(self, answers: Sequence[Any], optimized: Callable[[Op], FunctionGraph]) -> None:
        self.status: Any = np.int32(0)
        self.errors: list[Callable[[], BaseException]] = []
        self.optimized = optimized
        self._answers = list(answers)
        self._known: list[tuple[jax.Array, np.ndarray]] = []
        self._nesting = 0

    def evaluate(self, outputs: Sequence[Variable], values: dict[Variable, Any]) -> list[Any]:
        """Return the values of ``outputs``. Those of the nodes on the way join ``values``."""

        def value_of(variable: Variable) -> Any:
            return variable.data if isinstance(variable, Constant) else values[variable]

        for node in unconditional(list(toposort(outputs, values)), outputs):
            if isinstance(node.op, IfElse):
                results = self._choose(node, value_of(node.inputs[0]), values)
            else:
                results = self._run(node, [value_of(x) for x in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
        return [value_of(output) for output in outputs]

    def call(self, fgraph: FunctionGraph, inputs: Sequence[Any]) -> list[Any]:
        """Return the outputs of a whole graph."""
        return self.evaluate(fgraph.outputs, dict(zip(fgraph.inputs, inputs, strict=True)))

    def known(self, value: Any) -> Any:
        """Return ``value`` as a concrete one. Each new value that it takes compiles anew."""
        if not is_traced(value):
            return value
        for asked, answer in self._known:
            if asked is value:
                return answer
        if self._nesting:
            raise Untraceable("a shape inside a loop depends on the values of its step")
        if len(self._known) == len(self._answers):
            raise Question(value)
        answer = np.array(self._answers[len(self._known)], value.dtype).reshape(value.shape)
        self._known.append((value, answer))
        return answer

    def check(self, holds: Value | np.bool_, error: Callable[[], BaseException]) -> None:
        """Have the call raise ``error()``, and apply no update, unless ``holds``."""
        if is_traced(holds) or not holds:
            self.errors.append(error)
            first_failure = (self.status == 0) & ~jnp.asarray(holds, bool)
            self.status = jnp.where(first_failure, np.int32(len(self.errors)), self.status)

    @contextmanager
    def step(self, status: Value) -> Iterator[None]:
        """Trace the step of a loop, or a branch, which carries ``status``."""
        outer, self.status = self.status, status
        self._nesting += 1
        try:
            yield
        finally:
            self.status = outer
            self._nesting -= 1

    def _run(self, node: Apply, inputs: list[Any]) -> list[Any]:
        if not isinstance(node.op, _NEVER_FOLDED) and not any(map(is_traced, inputs)):
            return with_numpy(node, inputs)
        try:
            results = lower(node.op, node, self, *inputs)
        except TypeError as error:
            # JAX reports shapes that disagree so, where NumPy raises a ValueError.
            shapes = [np.shape(value) for value in inputs]
            raise ValueError(f"{node.op} failed on the shapes {shapes}: {error}") from error
        results = results if isinstance(results, list | tuple) else [results]
        return [_typed(value, x) for value, x in zip(results, node.outputs, strict=True)]

    def _choose(self, node: Apply, condition: Value, values: dict[Variable, Any]) -> list[Any]:
        branches = branches_of(node)
        if is_traced(condition):
            try:
                return self._branch(condition != 0, branches, values)
            except (TypeError, ValueError, IndexError, AssertionError, Untraceable):
                # The branches differ in shape, one of them does not suit these shapes, or it has
                # a question of its own.
                condition = self.known(condition != 0)
        return self.evaluate(branches[0 if condition else 1], values)

    def _branch(
        self, condition: Value, branches: Sequence[Variables], values: dict[Variable, Any]
    ) -> list[Any]:
        """Compile both branches, and run the one that is taken."""

        def side(outputs: Variables, status: Value) -> list[Any]:
            with self.step(status):
                results = [*self.evaluate(outputs, dict(values)), self.status]
            return [jnp.asarray(as_key(result)) for result in results]

        sides = (functools.partial(side, outputs) for outputs in branches)
        *results, self.status = jax.lax.cond(condition, *sides, self.status)
        return results


def _typed(value: Any, variable: Variable) -> Any:
    """JAX promotes by rules of its own, so the graph has the last word."""
    if not (dtype := dtype_of(variable)):
        return value
    return value.astype(dtype) if is_traced(value) else np.asarray(value, dtype)
