"""``brickutils run``: deciding what a project is, and starting Python for it."""

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from brickutils.compat import _startup
from brickutils.compat._startup.sitecustomize.runtime.division import question
from brickutils.compat._startup.sitecustomize.translation.project import root_of
from brickutils.compat._startup.sitecustomize.translation.sources import imported_names, parsed
from brickutils.compat._startup.sitecustomize.translation.verdict import (
    UNKNOWN,
    Verdict,
    depends_on_version,
    integer_divisions,
    project_sources,
    reached_from,
    verdict_on,
)
from brickutils.compat._vintages import parse_date

_OURS, _FLAGS = ("--python", "--as-of"), ("--diagnose",)


def add_python_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--python",
        choices=["2", "3"],
        help="the version that the project was written for; by default its files decide",
    )


def add_options(parser: argparse.ArgumentParser) -> None:
    add_python_option(parser)
    parser.add_argument(
        "--as-of",
        metavar="DATE",
        help="the day whose meanings hold, such as 2015-05; by default the project's own",
    )
    parser.add_argument(
        "--diagnose",
        action="store_true",
        help="add Diagnosis() to each main loop, to hear of mistakes that raise nothing",
    )


def split_options(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return our options, and the rest, which argparse would take some of."""
    count = 0
    while count < len(words) and words[count].partition("=")[0] in (*_OURS, *_FLAGS):
        count += 2 if words[count] in _OURS else 1
    return list(words[:count]), list(words[count:])


def _target(arguments: list[str]) -> tuple[str, int]:
    """Return what Python will run, "c", "m" or "", and its place. A joined value is set apart."""
    i = 0
    while i < len(arguments) and arguments[i].startswith("-") and arguments[i] != "-":
        word = arguments[i]
        letters = "" if word.startswith("--") else word
        at = next((j for j, x in enumerate(letters) if x in "cmWX"), 0)
        if at and word[at + 1 :]:
            arguments[i : i + 1] = word[: at + 1], word[at + 1 :]
        if at and word[at] in "cm":
            return word[at], i + 1
        i += 2 if at else 1
    return "", i


def _files_of(module: str) -> list[Path]:
    """Return those in the working directory that running or importing ``module`` runs."""
    parts = module.split(".")
    stems = [Path(*parts[: i + 1]) for i in range(len(parts))]
    files = [
        *(x / "__init__.py" for x in stems),
        Path(f"{stems[-1]}.py"),
        stems[-1] / "__main__.py",
    ]
    return [x.resolve() for x in files if x.is_file()]


def _entries(kind: str, words: list[str]) -> list[Path]:
    """Return the project's files that the run begins with."""
    if kind == "c":
        with suppress(SyntaxError):
            modules = imported_names(parsed(words[0], Path("<string>"), False).tree)
            return [file for module in sorted(modules) for file in _files_of(module)]
        return []
    if kind == "m":
        # A tool such as pdb takes a script.
        scripts = [Path(x).resolve() for x in words[1:] if x.endswith(".py") and os.path.isfile(x)]
        return _files_of(words[0]) or scripts[:1]
    path = Path(words[0], "__main__.py") if os.path.isdir(words[0]) else Path(words[0])
    return [path.resolve()] if path.is_file() else []


def _version(root: Path, entries: list[Path], given: str | None) -> str:
    """Print the verdict, or raise ``ValueError`` if only the user can give it."""
    if given:
        print(f"brickutils: {Verdict(given, '--python says so')}", file=sys.stderr)
        return given
    sources = project_sources(root, *entries)
    verdict = verdict_on(sources)
    if verdict.version == UNKNOWN:
        for source in reached_from(entries, sources):
            for line in integer_divisions(source):
                place = f"{os.path.relpath(source.path)}:{line}"
                raise ValueError(f"Python 2 or 3: {verdict.reason}. {question(place)}")
    # A project may have no evidence, and nothing to decide either.
    if verdict != verdict_on([]) or any(map(depends_on_version, sources)):
        print(f"brickutils: {verdict}", file=sys.stderr)
    return verdict.version


def run_python(
    arguments: list[str],
    python: str | None,
    as_of: str | None,
    diagnose: bool,
    replace_process: bool,
) -> int:
    """Run Python with the import names and the habits of old scripts, and return its exit status.

    Where it replaces this process, signals reach the script, and no other process is left over.
    """
    folders = [os.path.dirname(_startup.__file__), os.environ.get("PYTHONPATH")]
    settings = {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
    if as_of is not None:
        parse_date(as_of)
        settings["BRICKUTILS_AS_OF"] = as_of
    if diagnose:
        settings["BRICKUTILS_DIAGNOSE"] = "1"
    kind, at = _target(arguments)
    entries = _entries(kind, arguments[at:]) if arguments[at:] else []
    if entries or python:
        root = root_of(entries[0] if entries else Path.cwd())
        version = _version(root, entries, python)
        settings |= {"BRICKUTILS_PROJECT": str(root), "BRICKUTILS_PYTHON": version}
    if kind == "c" and arguments[at:]:
        arguments[at] = f"__old__.execute_command({arguments[at]!r})"
    command, environment = [sys.executable, *arguments], os.environ | settings
    if replace_process and os.name == "posix":
        sys.stderr.flush()
        os.execve(sys.executable, command, environment)
    return subprocess.call(command, env=environment)
