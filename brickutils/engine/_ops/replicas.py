"""Several independent draws of one random graph."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.replace import _vectorize_node
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, ScalarFromTensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.math import Dot
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Shape, Shape_i

from brickutils.engine._record import copy_record
from brickutils.engine._traversal import clone_with, nodes_of, variables_of
from brickutils.engine._types import Variables
from brickutils.engine._variables import is_generator
from brickutils.engine._versions import READS, index_pattern


class _NoBatchedForm(Exception):
    """An operation would have to be called from Python once for each draw."""


def replicated(
    outputs: Sequence[Variable],
    count: int,
    shared: Iterable[Variable] = (),
    each: Mapping[Variable, Variable] | None = None,
) -> Variables:
    """Return ``outputs`` with a first axis that holds ``count`` independent draws.

    The graph is vectorized where all its operations allow that, and else copied ``count`` times.

    Args:
        shared: Variables that are drawn once for all.
        each: For some variables, the values that they take in the draws, along a first axis.
    """
    kept, given = set(shared), dict(each or {})
    try:
        return _Batcher(count, given).run(outputs, kept)
    except _NoBatchedForm:
        found = variables_of(outputs, {*kept, *given})
        generators = [x for x in found if is_generator(x) and not x.owner]
        copies = []
        for number in range(count):
            images = {x: _offshoot(x, number) for x in generators}
            images |= {x: values[number] for x, values in given.items()}
            copies.append(clone_with(outputs, images))
        return [pt.stack(draws) for draws in zip(*copies, strict=True)]


def _offshoot(generator: Variable, number: int) -> Variable:
    key = copy.deepcopy(generator.get_value(borrow=True)).integers(2**63)
    return pytensor.shared(np.random.default_rng([key, number]), borrow=True)


class _Batcher:
    """Rebuilds a graph with a first axis on whatever differs between draws, but not on shapes."""

    def __init__(self, count: int, given: Mapping[Variable, Variable]) -> None:
        self.count, self.images, self.batched = count, dict(given), set(given)

    def run(self, outputs: Sequence[Variable], kept: set[Variable]) -> list[Variable]:
        for node in nodes_of(outputs, {*kept, *self.images}):
            inputs = [self.images.get(x, x) for x in node.inputs]
            varies = [x in self.batched for x in node.inputs]
            if isinstance(node.op, RandomVariable):
                results = self._draw(node, inputs, varies)
            elif any(is_generator(x) for x in (*node.inputs, *node.outputs)):
                raise _NoBatchedForm
            elif any(varies):
                results = self._apply(node, inputs, varies)
            elif inputs != node.inputs:
                results = node.clone_with_new_inputs(inputs, strict=False).outputs
            else:
                continue
            for old, new in zip(node.outputs, results, strict=True):
                if new not in inputs:
                    new.name = old.name
                    copy_record(old, new)
                self.images[old] = new
            if isinstance(node.op, RandomVariable):
                self.batched.add(node.outputs[1])
            elif any(varies) and not isinstance(node.op, Shape | Shape_i):
                self.batched.update(node.outputs)
        return [self._whole(self.images.get(x, x), x in self.batched) for x in outputs]

    def _whole(self, value: Variable, varies: bool) -> Variable:
        return value if varies else pt.broadcast_to(value, (self.count, *value.shape))

    def _draw(self, node: Apply, inputs: list[Variable], varies: list[bool]) -> list[Variable]:
        generator, size, *parameters = inputs
        if varies[1] or not isinstance(size.type, pt.TensorType) or node.op.ndim_supp:
            raise _NoBatchedForm
        known = node.outputs[1].type.shape
        sizes = [size[axis] if static is None else static for axis, static in enumerate(known)]
        return node.op.make_node(generator, (self.count, *sizes), *parameters).outputs

    def _apply(self, node: Apply, inputs: list[Variable], varies: list[bool]) -> list[Variable]:
        op, first = node.op, inputs[0]
        if isinstance(op, Shape):
            return [first.shape[1:]]
        if isinstance(op, Shape_i):
            return [first.shape[op.i + 1]]
        if isinstance(op, ScalarFromTensor):
            return [first]
        if isinstance(op, TypeCastingOp):
            return [op(first)]
        if isinstance(op, CheckAndRaise):
            pairs = zip(inputs[1:], varies[1:], strict=True)
            return [op(self._whole(first, varies[0]), *(pt.all(x) if v else x for x, v in pairs))]
        if isinstance(op, Alloc) and not any(varies[1:]):
            return [pt.alloc(_padded(first, len(inputs)), self.count, *inputs[1:])]
        if isinstance(op, READS) and any(varies[1:]):
            return [self._index(node, inputs, varies)]
        if isinstance(op, Dot) and varies == [True, False] and [x.ndim for x in inputs] == [3, 2]:
            # One product, so that the gradient of the weights is one too.
            product = first.reshape((-1, first.shape[2])) @ inputs[1]
            product = product.reshape((self.count, first.shape[1], inputs[1].shape[1]))
            return [pt.specify_shape(product, (self.count, *node.outputs[0].type.shape))]
        batched = [*compress(node.inputs, varies), *node.outputs]
        if not all(isinstance(x.type, pt.TensorType) for x in batched):
            raise _NoBatchedForm
        try:
            made = _vectorize_node(op, node, *inputs)
        except NotImplementedError as error:
            raise _NoBatchedForm from error
        results = list(made.outputs if isinstance(made, Apply) else made)
        for new in nodes_of(results, set(inputs)):
            if isinstance(new.op, Blockwise) and not isinstance(new.op.core_op, Dot):
                raise _NoBatchedForm
        return results

    def _index(self, node: Apply, inputs: list[Variable], varies: list[bool]) -> Variable:
        """Pick along the first axes, by whole numbers of which some differ between draws."""
        is_plain = index_pattern(node.op) == tuple(range(len(inputs) - 1))
        if not is_plain or any("int" not in x.dtype for x in inputs[1:]):
            raise _NoBatchedForm
        indices = [pt.as_tensor_variable(x) for x in inputs[1:]]
        rank = 1 + max(x.ndim - v for x, v in zip(indices, varies[1:], strict=True))
        indices = [_padded(x, rank) if v else x for x, v in zip(indices, varies[1:], strict=True)]
        draws: list[Variable] = [_padded(pt.arange(self.count), rank)] if varies[0] else []
        picked = inputs[0][(*draws, *indices)]
        return pt.specify_shape(picked, (self.count, *node.outputs[0].type.shape))


def _padded(value: Variable, rank: int) -> Variable:
    """Put broadcast axes after the first, up to ``rank``."""
    return pt.expand_dims(value, tuple(range(1, 1 + rank - value.ndim)))
