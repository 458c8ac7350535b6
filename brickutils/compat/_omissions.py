"""Names that are left out on purpose: the advice for each, and what stands in for it.

A key that ends in ``.*`` is a module with all below it, whose import fails with the advice. Any
other key can be imported, since scripts import more than they use, and fails when it is used.
"""

from typing import NoReturn

from brickutils.compat._blocks import omissions as of_blocks
from brickutils.compat._fuel import omissions as of_fuel
from brickutils.compat._theano import omissions as of_theano

LEFT_OUT = {**of_theano.LEFT_OUT, **of_blocks.LEFT_OUT, **of_fuel.LEFT_OUT}


def advice_for(dotted: str) -> str | None:
    """Return what to use in place of ``dotted``, if that or a module around it is left out."""
    parts = dotted.split(".")
    modules = [".".join([*parts[:count], "*"]) for count in range(len(parts), 0, -1)]
    return next((LEFT_OUT[key] for key in (dotted, *modules) if key in LEFT_OUT), None)


def refusal(dotted: str) -> str:
    return f"brickutils has no {dotted}. {advice_for(dotted)}"


class _Refusing(type):
    dotted: str

    def __getattr__(cls, name: str) -> NoReturn:
        is_internal = name.startswith("_") or name == "dotted"
        raise AttributeError(name if is_internal else refusal(cls.dotted))


class StandIn(metaclass=_Refusing):
    """The base of what can be imported and subclassed, and not called."""

    dotted: str

    def __new__(cls, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(refusal(cls.dotted))


def stand_ins(module: str) -> dict[str, type]:
    names = [key.rpartition(".") for key in LEFT_OUT]
    return {
        name: type(name, (StandIn,), {"dotted": f"{module}.{name}", "__module__": module})
        for parent, _, name in names
        if parent == module and name != "*"
    }
