"""The flags and files with which Theano, Blocks and Fuel were configured."""

import configparser
import functools
import logging
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

import pytensor

from brickutils import data
from brickutils._util.config import Configuration, ConfigurationError, config

logger = logging.getLogger(__name__)

_FOR_A_GPU = "For a GPU, set BRICKUTILS_BACKEND=jax."
# By a pattern of the setting's name. Any other is simply said to have no effect.
_ADVICE = {
    r"device|init_gpu_device|force_device|contexts|(lib|gpuarray|cuda|nvcc|dnn)\..*": _FOR_A_GPU,
    r"mode|optimizer.*|linker|cxx": "BRICKUTILS_BACKEND=numpy starts soonest; numba runs fastest.",
    r"openmp.*|blas\..*": "OMP_NUM_THREADS sets the number of threads.",
    r"(base_)?compiledir.*": "Set base_compiledir in PYTENSOR_FLAGS to move the cache.",
    r"profil.*": "BRICKUTILS_PROFILE=1 reports where a main loop's time goes.",
    r"NanGuardMode\..*": "Add the extension NanGuard() to the main loop.",
    r"compute_test_value.*|exception_verbosity": "A shape error names its brick and line anyway.",
}
KEPT_BY_PYTENSOR = ("floatX", "warn_float64", "on_unused_input")
# What these say holds here too.
_ALREADY_SO = {("device", "cpu"), ("mode", "fast_run"), ("optimizer", "fast_run")}
_BLOCKS_VARIABLES = {
    "BLOCKS_PROFILE": "profile",
    "BLOCKS_SQLITEDB": "sqlite_database",
    "BLOCKS_TEMPDIR": "temp_dir",
}


@functools.cache
def apply(package: str) -> None:
    """Honour the settings of ``theano``, ``blocks`` or ``fuel``, the first time."""
    if package == "theano":
        _of_theano()
    elif package == "blocks":
        _load(config, "BLOCKS_CONFIG", "~/.blocksrc", _BLOCKS_VARIABLES)
    else:
        _load(data.config, "FUEL_CONFIG", "~/.fuelrc", {"FUEL_FLOATX": "floatX"})


def _of_theano() -> None:
    """Honour ``THEANO_FLAGS`` and, where that is silent, ``$THEANORC`` or ``~/.theanorc``."""
    idle: dict[str, dict[str, str | None]] = {}
    for name, (value, origin) in {**_theanorc(), **_theano_flags()}.items():
        if name in KEPT_BY_PYTENSOR:
            try:
                setattr(pytensor.config, name, value)
            except ValueError as error:
                message = f"{origin}: {name} cannot be {value!r}. {error}"
                raise ConfigurationError(message) from error
        elif (name, value.lower()) not in _ALREADY_SO:
            advice = next((x for key, x in _ADVICE.items() if re.fullmatch(key, name)), None)
            idle.setdefault(origin, {})[f"{name}={value}"] = advice
    for origin, settings in idle.items():
        _tell(origin, settings)


def _theano_flags() -> dict[str, tuple[str, str]]:
    words = shlex.shlex(os.environ.get("THEANO_FLAGS", ""), posix=True)
    words.whitespace, words.whitespace_split, words.commenters = ",", True, ""
    try:
        pairs = [word.partition("=") for word in words if word.strip()]
    except ValueError as error:
        raise ConfigurationError(f"THEANO_FLAGS cannot be read: {error}.") from error
    return {name.strip(): (value.strip(), "THEANO_FLAGS") for name, _, value in pairs}


def _theanorc() -> dict[str, tuple[str, str]]:
    found = {}
    listed = os.environ.get("THEANORC", os.pathsep.join(["~/.theanorc", "~/.theanorc.txt"]))
    for path in (Path(x).expanduser() for x in listed.split(os.pathsep)):
        if not path.is_file():
            continue
        parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes="#;")
        parser.optionxform = str  # type: ignore[assignment, method-assign]
        try:
            parser.read(path, "utf-8-sig")
        except (configparser.Error, UnicodeError) as error:
            raise ConfigurationError(
                f"{path} cannot be read. It must be UTF-8 text, with lines such as "
                f"floatX = float32 under [global]. {error}"
            ) from error
        for section in parser.sections():
            for option, value in parser.items(section):
                value = value.strip("'\"")
                option = "floatX" if option.lower() == "floatx" else option
                found[option if section == "global" else f"{section}.{option}"] = value, str(path)
    return found


def _load(target: Configuration, variable: str, default: str, keys: dict[str, str]) -> None:
    """Read the file that ``variable`` names, and then the variables that stand for ``keys``."""
    path = Path(os.environ.get(variable) or default).expanduser()
    if path.is_file():
        try:
            unknown = target.load_yaml(path, strict=False)
        except ModuleNotFoundError as error:
            raise ConfigurationError(f"{path} cannot be read. {error}") from error
        if unknown:
            _tell(str(path), dict.fromkeys(unknown))
    elif os.environ.get(variable):
        logger.warning("%s names %s, which is no file, so it is not read.", variable, path)
    for name, key in keys.items():
        if value := os.environ.get(name):
            target.set_from_file(key, value, name)


def _tell(origin: str, idle: Mapping[str, str | None]) -> None:
    """Name the idle settings from one place, and the advice for them, in one line."""
    verb, pronoun = ("has", "it") if len(idle) == 1 else ("have", "them")
    advice = " ".join(dict.fromkeys(filter(None, idle.values()))) or f"You can remove {pronoun}."
    # A value in a file may go on over several lines.
    settings = " ".join(", ".join(map(str, idle)).split())
    logger.warning("%s: %s %s no effect. %s", origin, settings, verb, advice)
