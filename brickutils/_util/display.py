"""How an object of a low layer shows itself in a notebook, with HTML that `debug` makes."""

from functools import singledispatch


@singledispatch
def html_of(obj: object) -> str | None:
    """Return HTML for ``obj``, or ``None`` for a notebook to show its ``repr``."""
    return None


class Displayed:
    """A mixin for a class that is registered with `html_of`."""

    def _repr_html_(self) -> str | None:
        return html_of(self)
