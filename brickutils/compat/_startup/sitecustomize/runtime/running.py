"""Python 2's statements that run other code, or raise."""

import __future__

import importlib
import os
import sys
from types import CodeType, FrameType, ModuleType, TracebackType
from typing import Any, Protocol

from .text import as_text

Names = dict[str, Any]


class Translates(Protocol):
    def version_for(self, filename: str) -> str | None: ...
    def snippet(self, text: str, mode: str, futures: set[str]) -> CodeType: ...
    def command(self, text: str) -> CodeType: ...
    def file(self, filename: str) -> CodeType: ...


class Process:
    """What is set as Python starts."""

    translator: Translates


def _run(code: Any, mode: str, caller: FrameType, scope: Names | None, own: Names | None) -> Any:
    if scope is None:
        scope, own = caller.f_globals, caller.f_locals if own is None else own
    elif "__builtins__" in scope:
        # Those may be a choice that lacks ours.
        scope.setdefault("__old__", sys.modules[__package__])
    code = as_text(code.read() if hasattr(type(code), "read") else code)
    if isinstance(code, str):
        names = caller.f_globals
        futures = {
            x for x in __future__.all_feature_names if names.get(x) is getattr(__future__, x)
        }
        code = Process.translator.snippet(code, mode, futures)
    return eval(code, scope, own)


def execute(code: Any, scope: Names | None = None, own: Names | None = None) -> None:
    """The statement ``exec``."""
    if type(code) is tuple:
        code, scope, own = (*code, None)[:3]
    _run(code, "exec", sys._getframe(1), scope, own)


def execute_command(text: str) -> None:
    exec(Process.translator.command(text), sys._getframe(1).f_globals)


def evaluate(code: Any, scope: Names | None = None, own: Names | None = None) -> Any:
    return _run(code, "eval", sys._getframe(1), scope, own)


def execute_file(path: str, scope: Names | None = None, own: Names | None = None) -> None:
    _run(Process.translator.file(os.fspath(path)), "exec", sys._getframe(1), scope, own)


def evaluate_input(prompt: str = "") -> Any:
    return _run(input(prompt), "eval", sys._getframe(1), None, None)


def exception(kind: Any, value: Any, traceback: TracebackType | None = None) -> BaseException:
    """Return what ``raise kind, value, traceback`` raises."""
    while type(kind) is tuple:
        kind = kind[0]
    if isinstance(kind, BaseException):
        value = kind
    elif not isinstance(value, kind):
        value = kind(*(() if value is None else value if type(value) is tuple else [value]))
    return value.with_traceback(traceback)


def arguments_of(x: Any) -> Any:
    """An exception could be indexed."""
    return x.args if isinstance(x, BaseException) else x


def sibling(imported: str, bound: str) -> ModuleType:
    importlib.import_module(imported)
    return sys.modules[bound]


def start_script() -> None:
    """Undo the signs that Python took the calling script for an archive."""
    names = sys._getframe(1).f_globals
    script = names["__spec__"].origin
    names.update(__file__=script, __spec__=None, __package__=None, __cached__=None)
    if sys.path[0] == script:
        sys.path[0] = os.path.dirname(os.path.realpath(script))
