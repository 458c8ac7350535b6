"""Having Python load a project's own files through the translator, and cache none of them."""

import ast
import builtins
import functools
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType

from .. import runtime
from .compiling import as_module, as_script, as_written_for, compiled, rewritten
from .project import is_installed, root_of
from .sources import Source, futures_of, parsed
from .verdict import UNKNOWN, is_modern, version_of

# These read and compile a script themselves.
_TOOLS = {"cProfile", "pdb", "profile", "trace"}


class Translator:
    """Knows a project's folder and version."""

    def __init__(self, root: Path | None, version: str) -> None:
        self.root, self.version = root, version

    def version_for(self, filename: str) -> str | None:
        """Return the version to translate a file from, or ``None`` to leave it alone."""
        if is_installed(path := Path(filename).resolve()):
            return None
        if self.root and path.is_relative_to(self.root):
            return self.version
        # A script may add any folder to its path, and one in development is a library too.
        if (
            self.version == "3"
            or is_modern(root := root_of(path))
            or (own := version_of(root)) == "3"
        ):
            return None
        return self.version if own == UNKNOWN else own

    def tree(self, filename: str, version: str, package: str = "") -> ast.Module:
        path = Path(filename)
        if version == "3":
            tree = ast.parse(path.read_bytes(), filename)
            return rewritten(Source(path, "", tree, None), version, False)
        source, is_old = as_written_for(path, version)
        return self._rewritten(source, version, is_old, package)

    def _rewritten(
        self, source: Source, version: str, is_old: bool, package: str = ""
    ) -> ast.Module:
        if is_old:
            runtime.start_python_2()
        return rewritten(source, version, is_old, package)

    def command(self, text: str) -> CodeType:
        """Return the code for what follows ``-c``."""
        source = parsed(text, Path("<string>"), self.version == "2")
        is_old = self.version == "2" or bool(source.old_line)
        return compiled(self._rewritten(source, self.version, is_old), "<string>")

    def snippet(self, text: str, mode: str, futures: set[str]) -> CodeType:
        """Return the code for what Python 2 gives to ``exec`` or ``eval``."""
        source = parsed(text.strip() if mode == "eval" else text, Path("<string>"), True)
        is_true = "division" in futures | futures_of(source.tree)
        tree = rewritten(source, "3" if is_true else self.version, True)
        if mode == "exec":
            return compiled(tree, "<string>")
        if len(tree.body) != 1 or not isinstance(tree.body[0], ast.Expr):
            raise SyntaxError("invalid syntax", ("<string>", 1, 1, text))
        return compiled(ast.Expression(tree.body[0].value), "<string>")

    def file(self, filename: str) -> CodeType:
        return compiled(self.tree(filename, self.version), filename)

    def install(self) -> None:
        plain_code = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
            if (version := self.version_for(loader.path)) is None:
                return plain_code(loader, fullname)
            is_package = os.path.basename(loader.path) == "__init__.py"
            package = fullname if is_package else fullname.rpartition(".")[0]
            tree = as_module(self.tree(loader.path, version, package))
            return compiled(as_script(tree) if type(loader) is _Script else tree, loader.path)

        def finder_for(path: str) -> _Script:
            is_script = os.path.isfile(path) and not path.endswith((".zip", ".egg", ".pyz", ".pyc"))
            if not is_script or self.version_for(path) is None:
                raise ImportError(path)
            return _Script("__main__", path)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
        sys.path_hooks.insert(0, finder_for)
        runtime.running.Process.translator = self
        if _TOOLS.intersection(sys.orig_argv) and sys.argv[0] == "-m":
            vars(builtins)["compile"] = functools.partial(self._compile, compile)

    def _compile(self, plain: object, source: object, *args: object, **kwargs: object) -> object:
        match args:
            case (str(name), "exec") if (
                not kwargs and os.path.isfile(name) and self.version_for(name)
            ):
                return self.file(name)
        return plain(source, *args, **kwargs)  # type: ignore[operator]


class _Script(SourceFileLoader):
    """Python asks the path hooks about a script, in case it is an archive. This one says so."""

    def find_spec(self, name: str, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, origin=self.path) if name == "__main__" else None

    def invalidate_caches(self) -> None:
        pass
