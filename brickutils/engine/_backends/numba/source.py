"""Making functions from generated lines. No name or text of the user's goes into those."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def defined(
    name: str, arguments: Iterable[str], body: Iterable[str], names: Mapping[str, Any]
) -> Callable[..., Any]:
    """Return the function with this body, in which ``names`` are the globals."""
    source = "\n".join([f"def {name}({', '.join(arguments)}):", *indented(body)])
    namespace = {**names, "__name__": __name__}
    exec(compile(source, f"<{name}>", "exec"), namespace)
    return namespace[name]
