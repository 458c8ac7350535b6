"""``blocks.config``, which was the configuration itself before it was the module that holds it."""

import importlib
from types import ModuleType
from typing import Any

from brickutils._util.config import config

__version__ = "0.2.0"


class _Settings(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return getattr(config, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in dir(config) and not name.startswith("_"):
            setattr(config, name, value)
        else:
            super().__setattr__(name, value)


def adapt() -> None:
    """Have the module read and write the settings."""
    importlib.import_module("blocks.config").__class__ = _Settings
