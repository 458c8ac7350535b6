"""Settings, each read from an assignment, the environment, a YAML file or its default."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from brickutils._util.files import PathLike
from brickutils._util.optional import require

NOT_SET = object()


class ConfigurationError(Exception):
    """A setting is unknown, missing or invalid."""


class _UnknownSetting(ConfigurationError, AttributeError):
    """Also an ``AttributeError``, so that ``hasattr`` works on a configuration."""


class _InvalidSetting(ConfigurationError, ValueError):
    pass


@dataclass
class _Setting:
    convert: Callable[[Any], Any]
    default: object
    env_var: str | None
    assigned: object = NOT_SET
    from_file: object = NOT_SET
    assignments: int = 0


class Configuration:
    """Settings as attributes. An assignment beats the environment, which beats the file."""

    _settings: dict[str, _Setting]

    def __init__(self) -> None:
        vars(self)["_settings"] = {}

    def add_config(
        self,
        key: str,
        type_: Callable[[Any], Any],
        default: object = NOT_SET,
        env_var: str | None = None,
    ) -> None:
        """Declare a setting. ``type_`` converts its values; a callable default is called."""
        self._settings[key] = _Setting(type_, default, env_var)

    def load_yaml(self, path: PathLike | None = None, *, strict: bool = True) -> list[str]:
        """Read ``path``; by default ``$BLOCKS_CONFIG`` or ``~/.blocksrc``, where there is one.

        A setting that is unknown is an error, or unless ``strict``, among the names returned.
        """
        if path is None:
            path = Path(os.environ.get("BLOCKS_CONFIG", "~/.blocksrc")).expanduser()
            if not path.is_file():
                return []
        yaml = require("yaml", "yaml")
        try:
            with open(path, "rb") as file:
                values = yaml.safe_load(file) or {}
        except yaml.YAMLError as error:
            raise _InvalidSetting(f"{path} is not valid YAML: {error}") from error
        if not isinstance(values, dict):
            raise _InvalidSetting(f"{path} must hold lines of the form 'setting: value'.")
        unknown = [key for key in values if key not in self._settings]
        if unknown and strict:
            raise _InvalidSetting(f"{path} has unknown settings {unknown}. {self._known()}")
        for key in values.keys() - unknown:
            self.set_from_file(key, values[key], f"{key} in {path}")
        return unknown

    def set_from_file(self, key: str, value: object, origin: str) -> None:
        """Give a setting a value that its own variable and an assignment both beat."""
        self._setting(key).from_file = self._converted(key, value, origin)

    def stamp(self, key: str) -> tuple[int, Any]:
        """Return what changes with the value of ``key``, and with each assignment to it."""
        return self._setting(key).assignments, getattr(self, key)

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_"):
            raise AttributeError(key)
        setting = self._setting(key)
        if setting.assigned is not NOT_SET:
            return setting.assigned
        if setting.env_var and os.environ.get(setting.env_var):
            return self._converted(key, os.environ[setting.env_var], setting.env_var)
        if setting.from_file is not NOT_SET:
            return setting.from_file
        if setting.default is NOT_SET:
            raise ConfigurationError(f"The setting {key!r} has no value and no default.")
        return setting.default() if callable(setting.default) else setting.default

    def __setattr__(self, key: str, value: object) -> None:
        self._assign(key, self._converted(key, value, f"config.{key}"))

    def __delattr__(self, key: str) -> None:
        self._assign(key, NOT_SET)

    def _assign(self, key: str, value: object) -> None:
        setting = self._setting(key)
        setting.assigned = value
        setting.assignments += 1

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._settings]

    def _setting(self, key: str) -> _Setting:
        if key not in self._settings:
            raise _UnknownSetting(f"There is no setting {key!r}. {self._known()}")
        return self._settings[key]

    def _known(self) -> str:
        return f"The settings are: {', '.join(self._settings)}."

    def _converted(self, key: str, value: object, origin: str) -> object:
        convert = self._setting(key).convert
        try:
            return convert(value)
        except (TypeError, ValueError) as error:
            raise _InvalidSetting(f"{origin} cannot be {value!r}: {error}") from error


def one_of(*choices: str) -> Callable[[str], str]:
    def convert(value: str) -> str:
        if value not in choices:
            raise ValueError(f"choose one of {', '.join(choices)}")
        return value

    return convert


def _flag(value: object) -> bool:
    if isinstance(value, str):
        return one_of("0", "1", "false", "true")(value.lower()) in ("1", "true")
    return bool(value)


config = Configuration()
"""The settings, such as ``config.backend`` and ``config.default_seed``. Assign to change one."""
config.add_config("backend", one_of("numba", "numpy", "jax"), "numba", "BRICKUTILS_BACKEND")
config.add_config("default_seed", int, 1, "BRICKUTILS_SEED")
config.add_config("recursion_limit", int, 10000)
config.add_config("profile", _flag, False, "BRICKUTILS_PROFILE")
config.add_config("diagnose", _flag, False, "BRICKUTILS_DIAGNOSE")
config.add_config("log_backend", str, "python")
config.add_config("sqlite_database", os.fspath, "blocks_log.sqlite")
config.add_config("max_blob_size", int, 4096)
config.add_config("temp_dir", lambda path: None if path is None else os.fspath(path), None)
config.add_config("cache_size", float, 500, "BRICKUTILS_CACHE_SIZE")
