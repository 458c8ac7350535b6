"""Python 2's strings and formatting.

Its byte string ``b`` is held as the text ``b.decode("utf-8", "surrogateescape")``. So libraries get
the text that they want, and any bytes can be had back.
"""

import codecs
import string
from typing import Any

# Between byte strings. Python 3 has them only in the module codecs.
_BYTE_CODECS = {"base64", "bz2", "hex", "zlib"}


def as_text(x: Any) -> Any:
    """Return bytes as text, and anything else as it is."""
    return x.decode("utf-8", "surrogateescape") if issubclass(type(x), bytes) else x


def as_bytes(x: Any) -> Any:
    """Return text as bytes, and anything else as it is."""
    return x.encode("utf-8", "surrogateescape") if issubclass(type(x), str) else x


def encode(text: str | bytes, encoding: str = "utf-8", errors: str = "strict") -> str:
    if encoding.replace("-", "_") == "string_escape":
        return as_text(codecs.escape_encode(as_bytes(text))[0])
    if codecs.lookup(encoding).name in _BYTE_CODECS:
        return as_text(codecs.encode(as_bytes(text), encoding))
    errors = "surrogateescape" if errors == "strict" else errors
    return as_text(codecs.encode(as_text(text), encoding, errors))


def decode(text: str | bytes, encoding: str = "utf-8", errors: str = "strict") -> str:
    if encoding.replace("-", "_") == "string_escape":
        return as_text(codecs.escape_decode(as_bytes(text))[0])
    return as_text(codecs.decode(as_bytes(text), encoding, errors))


def translate(text: str, table: Any, deleted: str = "") -> str:
    text = text.translate(dict.fromkeys(map(ord, deleted))) if deleted else text
    return text if table is None else text.translate(table)


def _is_float(x: object) -> bool:
    """Whether ``x`` is Python's or NumPy's. Another subclass has its own way to print."""
    return type(x) is float or (issubclass(type(x), float) and type(x).__module__ == "numpy")


def old_str(x: Any = "", *args: str, **kwargs: str) -> str:
    """``str``, which gave a float twelve digits."""
    if args or kwargs:
        return decode(x, *args, **kwargs)
    return format(float(x), ".12") if _is_float(x) else str(as_text(x))


def old_unicode(x: Any = "", *args: str, **kwargs: str) -> str:
    hook = getattr(type(x), "__unicode__", None)
    return hook(x) if hook else old_str(x, *args, **kwargs)


class _Float(float):
    def __str__(self) -> str:
        return old_str(float(self))


def _printable(x: Any) -> Any:
    return _Float(x) if _is_float(x) else as_text(x)


def printable(values: Any) -> Any:
    """Return the right side of a ``%`` such that ``%s`` writes what it used to."""
    if type(values) is tuple:
        return tuple(map(_printable, values))
    if type(values) is dict:
        return {name: _printable(x) for name, x in values.items()}
    return _printable(values)


def old_format(x: Any, spec: str = "") -> str:
    """``format``, which took any object as its text."""
    if _is_float(x):
        has_form = "." in spec or spec[-1:].isalpha() or spec.endswith("%")
        return format(float(x), spec if has_form else f"{spec}.12")
    try:
        return format(as_text(x), spec)
    except TypeError as error:
        if "unsupported format string" not in str(error):
            raise
    return format(str(x), spec)


class _Formatter(string.Formatter):
    def format_field(self, value: object, format_spec: str) -> str:
        return old_format(value, format_spec)

    def convert_field(self, value: object, conversion: str | None) -> object:
        return old_str(value) if conversion == "s" else super().convert_field(value, conversion)


def formatted(template: str, /, *args: object, **kwargs: object) -> str:
    """``str.format``."""
    # Python's own numbers the fields of "{.real}" and "{[0]}", which the class does not.
    if "{." in template or "{[" in template:
        return template.format(*args, **kwargs)
    return _Formatter().vformat(template, args, kwargs)


def old_chr(code: int) -> str:
    return as_text(bytes([code]))


def old_ord(character: Any) -> int:
    # An index into what was read from a binary file gives the number already.
    if type(character) is int:
        return character
    code = ord(character)
    return code - 0xDC00 if 0xDC80 <= code <= 0xDCFF else code
