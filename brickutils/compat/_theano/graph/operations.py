"""The bases of Ops that are written as they were for Theano, on tensors and on scalars."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import cloudpickle
import pytensor.compile.builders
import pytensor.graph.op
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.type import Type

from brickutils._util.collections import pack
from brickutils._util.types import Number
from brickutils.compat._patching import Method
from brickutils.compat._theano.tensor.variables import static_shape
from brickutils.engine._ops.shortcuts import Replaceable, Shortcut
from brickutils.engine._types import TensorLike, Variables
from brickutils.engine._versions import without_graph

Shapes = Sequence[Sequence[Variable] | None]
Types: TypeAlias = Type | Sequence[Type]


def _without_static_sizes(make_node: Method) -> Method:
    """An output was declared as ``x.type()`` whatever its size, since types had no sizes."""

    @functools.wraps(make_node)
    def method(self: "Op", *args: object, **kwargs: object) -> Apply:
        node = make_node(self, *args, **kwargs)
        for output in node.outputs:
            if type(output.type) is pt.TensorType:
                output.type = output.type.clone(shape=static_shape(output.broadcastable))
        return node

    return method


def _without_impl(make_thunk: Method) -> Method:
    return lambda self, node, storage_map, compute_map, no_recycling, impl=None: make_thunk(
        self, node, storage_map, compute_map, no_recycling
    )


_ADAPTERS: dict[str, Callable[[Method], Method]] = {
    "make_node": _without_static_sizes,
    "infer_shape": without_graph,
    "do_constant_folding": without_graph,
    "make_thunk": _without_impl,
}


def _keep_hashable(cls: type) -> None:
    """In Python 2, a class with ``__eq__`` kept a hash."""
    if cls.__hash__ is None:
        cls.__hash__ = lambda self: hash(type(self))


class _CoversAllOps(type(pytensor.graph.op.Op)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        if cls is Op:
            return isinstance(instance, pytensor.graph.op.Op)
        return super().__instancecheck__(instance)


class Op(Replaceable, metaclass=_CoversAllOps):
    """An operation with ``perform``, and optionally ``grad``, ``R_op`` and ``infer_shape``."""

    def __init_subclass__(cls, **kwargs: object) -> None:
        for name, adapter in _ADAPTERS.items():
            owner = next((base for base in cls.__mro__ if name in vars(base)), Op)
            # Methods of a mix-in have not been adapted yet.
            if owner is cls or not issubclass(owner, pytensor.graph.op.Op):
                setattr(cls, name, adapter(getattr(cls, name)))
        _keep_hashable(cls)
        super().__init_subclass__(**kwargs)

    def _props(self) -> tuple[object, ...]:
        """Every Op had this, with or without ``__props__``."""
        return tuple(getattr(self, name) for name in getattr(self, "__props__", ()))

    def perform(self, node: Apply, inputs: list[Any], output_storage: list[list[Any]]) -> None:
        raise NotImplementedError(f"{self} needs a method perform, as its C code is not used.")

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Variables:
        return self.grad(inputs, output_grads)

    def R_op(self, inputs: Variables, eval_points: list[Variable | None]) -> list[Variable | None]:
        raise NotImplementedError(f"{self} has no method R_op.")

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        return self.L_op(inputs, outputs, cotangents)

    def pushforward(self, inputs: Variables, outputs: Variables, tangents: Variables) -> Variables:
        points = [None if isinstance(x.type, DisconnectedType) else x for x in tangents]
        return [disconnected_type() if x is None else x for x in self.R_op(inputs, points)]


def honour_grad() -> None:
    """Let ``grad`` win in a subclass of one of PyTensor's Ops, whose ``pullback`` would hide it."""
    base = pytensor.graph.op.Op
    present = vars(base).get("__init_subclass__")

    def init_subclass(cls: type[pytensor.graph.op.Op], **kwargs: object) -> None:
        (present.__get__(None, cls) if present else super(base, cls).__init_subclass__)(**kwargs)
        only_grad = "grad" in vars(cls) and not {"pullback", "L_op"} & set(vars(cls))
        if only_grad and cls.pullback not in (base.pullback, Op.pullback):
            cls.pullback = lambda self, inputs, outputs, cotangents: self.grad(inputs, cotangents)

    base.__init_subclass__ = classmethod(init_subclass)


class _Identity(Op):
    view_map = {0: [0]}

    def make_node(self, x: TensorLike) -> Apply:
        x = pt.as_tensor_variable(x)
        return Apply(self, [x], [x.type()])

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return shapes


class ViewOp(_Identity, Shortcut):
    """An identity that costs nothing. Scripts subclass it to give it another ``grad``."""

    def definition(self, inputs: Sequence[Variable]) -> Variables:
        own_perform = type(self).perform is not ViewOp.perform
        return [_Performed(self)(inputs[0]) if own_perform else inputs[0]]

    def perform(self, node: Apply, inputs: list[Any], output_storage: list[list[Any]]) -> None:
        output_storage[0][0] = inputs[0]

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        return output_grads


class _Performed(_Identity):
    """Runs a `ViewOp` that does more than pass its input on, such as printing it."""

    def __init__(self, view: ViewOp) -> None:
        self.view = view

    def perform(self, node: Apply, inputs: list[Any], output_storage: list[list[Any]]) -> None:
        self.view.perform(node, inputs, output_storage)


class OpFromGraph(pytensor.compile.builders.OpFromGraph):
    """A graph as one Op. A ``grad`` of a subclass or of an instance replaces its gradient."""

    # The graph as it was written. In `vars`, all its annotations would enter a program's key.
    __slots__ = ("inputs", "outputs")

    def __init__(
        self,
        inputs: Variables,
        outputs: Variables,
        inline: bool = False,
        lop_overrides: Method | str = "default",
        grad_overrides: Method | str = "default",
        **kwargs: object,
    ) -> None:
        super().__init__(inputs, outputs, inline=inline, **kwargs)
        if not all(x == "default" or callable(x) for x in (lop_overrides, grad_overrides)):
            raise NotImplementedError("Give the overrides as one function for all inputs.")
        self._with_outputs = lop_overrides if callable(lop_overrides) else None  # type: ignore[misc]
        if callable(grad_overrides):
            self.grad = grad_overrides  # type: ignore[misc]
        self.inputs, self.outputs = list(inputs), list(outputs)

    @property
    def has_own_gradient(self) -> bool:
        methods = (getattr(type(self), x) is getattr(OpFromGraph, x) for x in ("grad", "pullback"))
        return bool(self._with_outputs or "grad" in vars(self) or not all(methods))

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        if isinstance(self._with_outputs, pytensor.graph.op.Op):
            return pack(self._with_outputs(*inputs, *outputs, *cotangents))
        if self._with_outputs:
            return self._with_outputs(inputs, outputs, cotangents)
        if isinstance(self.grad, pytensor.graph.op.Op):
            return pack(self.grad(*inputs, *cotangents))
        if "grad" in vars(self):
            return self.grad(inputs, cotangents)
        return super().pullback(inputs, outputs, cotangents)


class FromFunctionOp(Op):
    def __init__(
        self, fn: Method, itypes: Types, otypes: Types, infer_shape: Method | None
    ) -> None:
        self.fn, self.itypes, self.otypes = fn, pack(itypes), pack(otypes)
        self.shapes = infer_shape

    def __str__(self) -> str:
        return f"FromFunctionOp{{{self.fn.__name__}}}"

    def perform(self, node: Apply, inputs: list[Any], output_storage: list[list[Any]]) -> None:
        for cell, value in zip(output_storage, pack(self.fn(*inputs)), strict=True):
            cell[0] = value

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        if self.shapes is None:
            raise pt.exceptions.ShapeError(f"{self} was given no infer_shape.")
        return self.shapes(node, shapes)

    def __reduce__(self) -> tuple[Any, ...]:
        # The function's name now means this Op, so pickle would not find the function.
        return _unpickled, (cloudpickle.dumps((self.fn, self.itypes, self.otypes, self.shapes)),)


def _unpickled(arguments: bytes) -> FromFunctionOp:
    return FromFunctionOp(*cloudpickle.loads(arguments))


def as_op(itypes: Types, otypes: Types, infer_shape: Method | None = None) -> Method:
    """Return a decorator that makes an Op of a function of arrays."""
    if not all(isinstance(x, Type) for x in (*pack(itypes), *pack(otypes))):
        raise TypeError("itypes and otypes must be lists of types, such as [tensor.dmatrix].")
    if infer_shape is not None and not callable(infer_shape):
        raise TypeError("infer_shape must be a function of the node and its inputs' shapes.")
    return lambda fn: FromFunctionOp(fn, itypes, otypes, infer_shape)


def upcast_out(*types: ps.ScalarType) -> list[ps.ScalarType]:
    """The type that holds all inputs."""
    return [ps.get_scalar_type(ps.upcast(*(x.dtype for x in types)))]


def upgrade_to_float(*types: ps.ScalarType) -> list[ps.ScalarType]:
    """The narrowest floating-point type that holds all inputs."""
    return upcast_out(ps.float32, *types)


def same_out(type: ps.ScalarType) -> list[ps.ScalarType]:
    return [type]


def _real(types: Sequence[ps.ScalarType]) -> Sequence[ps.ScalarType]:
    if any(x.dtype.startswith("complex") for x in types):
        raise TypeError("This Op takes no complex numbers.")
    return types


def upgrade_to_float_no_complex(*types: ps.ScalarType) -> list[ps.ScalarType]:
    return upgrade_to_float(*_real(types))


def same_out_nocomplex(type: ps.ScalarType) -> list[ps.ScalarType]:
    return list(_real([type]))


class ScalarOp(ps.ScalarOp):
    """An operation on numbers, which ``impl`` computes."""

    def __init_subclass__(cls, **kwargs: object) -> None:
        _keep_hashable(cls)
        super().__init_subclass__(**kwargs)

    def __init__(
        self, output_types_preference: Method | None = None, name: str | None = None
    ) -> None:
        if output_types_preference is not None or not hasattr(self, "output_types_preference"):
            self.output_types_preference = output_types_preference or upcast_out
        self.name = name

    def output_types(self, types: Sequence[ps.ScalarType]) -> Sequence[ps.ScalarType]:
        return self.output_types_preference(*types)

    def resolve_dtypes(self, input_dtypes: Sequence[Any]) -> tuple[Any, Any]:
        # Later versions of PyTensor ask this in place of `output_types`.
        inputs, _ = super().resolve_dtypes(input_dtypes)
        outputs = self.output_types([ps.get_scalar_type(dtype) for dtype in inputs])
        return inputs, tuple(x.dtype for x in outputs)

    def impl(self, *inputs: Number) -> Number:
        raise NotImplementedError(f"{self} needs a method impl, as its C code is not used.")

    def supports_c_code(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(type(self))


class UnaryScalarOp(ScalarOp):
    nin = 1


class BinaryScalarOp(ScalarOp):
    nin = 2
