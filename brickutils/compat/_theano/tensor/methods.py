"""Methods of variables that PyTensor has changed, as they were for scripts."""

import functools
import sys
from collections.abc import Callable, Mapping

import pytensor
from numpy.typing import ArrayLike
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.variable import TensorVariable

from brickutils.compat._patching import Method
from brickutils.compat._theano.tensor import vintages
from brickutils.compat._theano.tensor.functions import flatten
from brickutils.compat._theano.tensor.variables import with_narrow_numbers
from brickutils.engine import function
from brickutils.engine._types import TensorLike

Values = Mapping[Variable | str, ArrayLike]
_LIBRARIES = ("pytensor", "pytensor_distributions", "brickutils")
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")


def _for_scripts(owner: type, name: str, legacy: Callable[..., object]) -> None:
    """Replace a method, but for the libraries, which count on what it does now."""
    present = getattr(owner, name)

    @functools.wraps(present)
    def method(self: Variable, *args: object, **kwargs: object) -> object:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        chosen = present if caller.partition(".")[0] in _LIBRARIES else legacy
        return chosen(self, *args, **kwargs)

    setattr(owner, name, method)


def _truth(self: Variable) -> bool:
    if self._is_comparison:
        raise TypeError("A symbolic comparison has no truth value. Use tensor.switch or ifelse.")
    return True


def _marking(compare: Callable[..., Variable]) -> Callable[..., Variable]:
    @functools.wraps(compare)
    def marked(self: Variable, other: TensorLike) -> Variable:
        result = compare(self, other)
        result._is_comparison = True
        return result

    return marked


def _signed(operator: Callable[..., Variable]) -> Callable[..., Variable]:
    """Comparisons were int8 before Theano 0.9, so scripts negate and subtract them."""

    def signed(*operands: Variable) -> Variable:
        if all(getattr(x, "dtype", None) == "bool" for x in operands):
            operands = tuple(x.astype("int8") for x in operands)
        return operator(*operands)

    return signed


def _evaluate(
    native: Method, self: Variable, inputs_to_values: Values | None = None, **options: object
) -> object:
    values = inputs_to_values or {}
    if options or any(isinstance(key, str) for key in values):
        return native(self, inputs_to_values, **options)
    # PyTensor leaves the attribute of this name out of pickles.
    cache = vars(self).setdefault("_fn_cache", {})
    if (key := frozenset(values)) not in cache:
        cache[key] = function(list(values), self)
    return cache[key](*(values[x] for x in cache[key].source_inputs))


def _set_default_update(self: SharedVariable, value: TensorLike) -> None:
    self._default_update = None if value is None else self.type.filter_variable(value)


def _operators() -> dict[tuple[type, str], Method]:
    """Return what scripts get for each operator, by its class and its name."""
    found: dict[tuple[type, str], Method] = {}
    if pytensor.config.cast_policy != "custom":
        operators = [f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r")]
        for key in (Elemwise, "__call__"), *((TensorVariable, x) for x in operators):
            found[key] = with_narrow_numbers(getattr(*key))
    for key, dated in (
        ((Elemwise, "__call__"), vintages.elementwise),
        ((TensorVariable, "__add__"), vintages.counting),
        ((TensorVariable, "dot"), vintages.counting),
        ((TensorVariable, "__invert__"), vintages.counting),
        ((TensorVariable, "__getitem__"), vintages.indexing),
    ):
        found[key] = dated(found.get(key) or getattr(*key))
    for name in "round", "cumsum":
        found[TensorVariable, name] = getattr(vintages, name)
    found[TensorVariable, "take"] = vintages.counting(TensorVariable.take, slice(1, 2))
    return found


def restore_methods() -> None:
    reshape = TensorVariable.reshape
    _for_scripts(Variable, "eval", functools.partial(_evaluate, Variable.eval))
    TensorVariable._is_comparison = False
    _for_scripts(TensorVariable, "__bool__", _truth)
    for name in ("__lt__", "__le__", "__gt__", "__ge__"):
        compare = getattr(TensorVariable, name)
        setattr(TensorVariable, name, _marking(compare))
        _for_scripts(TensorVariable, name, _marking(vintages.comparing(compare)))
    # Beneath the next wrapper, which has to see who calls.
    TensorVariable.__sub__ = _signed(TensorVariable.__sub__)
    for (owner, name), legacy in _operators().items():
        _for_scripts(owner, name, legacy)
    # These only take more than they did.
    TensorVariable.__neg__ = _signed(TensorVariable.__neg__)
    TensorVariable.reshape = lambda self, shape, ndim=None: reshape(self, shape, ndim=ndim)
    TensorVariable.flatten = flatten
    TensorVariable.transfer = lambda self, target: self
    SharedVariable.default_update = SharedVariable.default_update.setter(_set_default_update)
