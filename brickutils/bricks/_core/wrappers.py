"""Wrappers, which rewrite every application that a brick class inherits."""

import inspect
from abc import ABC, abstractmethod
from typing import Any

from pytensor.graph.basic import Variable

from brickutils._util.collections import pack
from brickutils.bricks._core.applications import Application, application
from brickutils.bricks._core.base import Brick
from brickutils.graph._annotations import SHORT_NAME


class BrickWrapper(ABC):
    """Goes in the ``decorators`` list of a brick class, and wraps its parent's applications."""

    def __call__(self, brick_class: type) -> None:
        if len(brick_class.__bases__) != 1:
            raise ValueError(f"{brick_class.__name__} has decorators, so it needs a single base.")
        namespace: dict[str, object] = {}
        for _, member in inspect.getmembers_static(brick_class.__bases__[0]):
            if isinstance(member, Application):
                self.wrap(member, namespace)
        for name, value in namespace.items():
            setattr(brick_class, name, value)
            if isinstance(value, Application):
                value.__set_name__(brick_class, name)

    @abstractmethod
    def wrap(self, wrapped: Application, namespace: dict[str, object]) -> None:
        """Put what replaces the application ``wrapped`` into ``namespace``, under its name."""


class WithExtraDims(BrickWrapper):
    """Lets the applications of a brick take inputs with more leading axes, such as time.

    Put it in the ``decorators`` list of a subclass. Each application then takes ``extra_ndim``, the
    number of axes in front of the batch axis. They are merged into it for the call, and restored in
    the outputs.
    """

    def wrap(self, wrapped: Application, namespace: dict[str, object]) -> None:
        def apply(brick: Brick, *args: Any, extra_ndim: int = 0, **kwargs: Any) -> Any:
            inputs = [x for x in (*args, *kwargs.values()) if isinstance(x, Variable)]
            if not extra_ndim:
                return wrapped(brick, *args, **kwargs)
            if not inputs or any(x.ndim <= extra_ndim for x in inputs):
                raise ValueError(
                    f"extra_ndim={extra_ndim} needs inputs of rank {extra_ndim + 1} or more; "
                    f"got the ranks {[x.ndim for x in inputs]}."
                )

            # Once folded, (time, batch) would pass for (batch, time).
            named = {str(SHORT_NAME.of(x)): x for x in inputs}
            advice = f"With extra_ndim={extra_ndim}, the first {extra_ndim + 1} axes must agree"
            checked = dict(zip(inputs, brick._aligned(named, extra_ndim + 1, advice), strict=True))

            def folded(x: object) -> object:
                if not isinstance(x, Variable):
                    return x
                x = checked[x]
                return x.reshape((x.shape[: extra_ndim + 1].prod(), *x.shape[extra_ndim + 1 :]))

            leading = tuple(inputs[0].shape)[: extra_ndim + 1]
            keywords = {name: folded(x) for name, x in kwargs.items()}
            outputs = wrapped(brick, *map(folded, args), **keywords)
            return [y.reshape((*leading, *tuple(y.shape)[1:])) for y in pack(outputs)]

        apply.__name__, apply.__doc__ = wrapped.name, wrapped.__doc__
        namespace[wrapped.name] = wrapper = application(apply)
        wrapper.delegate(wrapped.__get__)
