"""Helpers of ``blocks.utils`` for plain Python."""

import sys
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NoReturn


def update_instance(self: object, kwargs: Mapping[str, Any], ignore: bool = True) -> None:
    """Set attributes from ``locals()``; with ``ignore``, not ``self``, ``args`` or ``kwargs``."""
    for name, value in kwargs.items():
        if not (ignore and name in ("self", "args", "kwargs", "__class__")):
            setattr(self, name, value)


def dict_union(*dicts: Mapping[Any, Any], **kwargs: object) -> dict[Any, Any]:
    """Merge dictionaries that share no key."""
    union: dict[Any, Any] = OrderedDict() if dicts and isinstance(dicts[0], OrderedDict) else {}
    for entries in (*dicts, kwargs):
        if shared := [key for key in entries if key in union]:
            raise ValueError(f"These keys are in more than one dictionary: {shared}")
        union.update(entries)
    return union


def reraise_as(new_exc: str | BaseException) -> NoReturn:
    """In an ``except`` block, raise ``new_exc``, or that message in the caught error's class."""
    caught = sys.exception()
    if caught is None:
        raise RuntimeError("reraise_as works only inside an except block.")
    error = type(caught)(new_exc) if isinstance(new_exc, str) else new_exc
    message, *rest = error.args or ("",)
    error.args = (f"{message}\n\nOriginal exception:\n\t{type(caught).__name__}: {caught}", *rest)
    raise error.with_traceback(caught.__traceback__) from caught
