"""Scalar Ops that are given a rule for their output's type, for use under ``Elemwise``."""

from collections.abc import Callable, Sequence
from typing import Any

import pytensor.scalar as ps
from pytensor.graph.basic import Variable

from brickutils._util.types import Number
from brickutils.compat._theano.graph.operations import keep_hashable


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
        keep_hashable(cls)
        super().__init_subclass__(**kwargs)

    def __init__(
        self, output_types_preference: Callable[..., Any] | None = None, name: str | None = None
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
