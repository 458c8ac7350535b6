"""An identity that prints, on every back end."""

import pytensor.printing


class Print(pytensor.printing.Print):
    """``Print(message, attrs, global_fn)(x)`` is ``x``, and prints as it is computed.

    Each of ``attrs`` names an attribute or a method of the value. ``global_fn(op, value)`` is
    called in place of printing. Gradients pass through. Like any operation, it runs only if the
    function needs its result, and it keeps a rewrite from matching across it.

    >>> import pytensor.tensor as pt
    >>> from brickutils import function
    >>> x = pt.vector("x")
    >>> total = function([x], Print("x", ["shape", "max"])(x).sum())([1.0, 2.0])
    x shape = (2,)
    x max = 2.0
    """

    def __str__(self) -> str:
        return f"Print{{{self.message}}}"
