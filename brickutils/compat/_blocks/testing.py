"""Stand-ins and skips for testing extensions without compiling anything."""

import functools
import importlib
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any
from unittest import SkipTest

from brickutils import data
from brickutils._util.config import ConfigurationError, config
from brickutils._util.console import StdoutLines
from brickutils.algorithms import TrainingAlgorithm
from brickutils.training._loop.main_loop import MainLoop


class MockAlgorithm(TrainingAlgorithm):
    """An algorithm that only keeps its last ``batch``, and takes ``delay_time`` seconds over it."""

    def __init__(self, delay_time: float = 0) -> None:
        self.delay_time = delay_time
        self._initialized = False

    def initialize(self, **kwargs: object) -> None:
        if self._initialized:
            raise AssertionError("The algorithm was initialized twice.")
        self._initialized = True

    def process_batch(self, batch: Mapping[str, Any]) -> None:
        self.batch = batch
        time.sleep(self.delay_time)


class MockMainLoop(MainLoop):
    """A loop with a `MockAlgorithm`, and the numbers 0 to 9 as the source ``data``."""

    def __init__(self, delay_time: float = 0, **kwargs: Any) -> None:
        kwargs.setdefault("algorithm", MockAlgorithm(delay_time))
        kwargs.setdefault("data_stream", data.IterableDataset(range(10)).get_example_stream())
        super().__init__(**kwargs)


def silence_printing(test: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(test)
    def silent(*args: object, **kwargs: object) -> object:
        with StdoutLines():
            return test(*args, **kwargs)

    return silent


def skip_if_not_available(
    modules: Iterable[str] | None = None,
    datasets: Iterable[str] | None = None,
    configurations: Iterable[str] | None = None,
) -> None:
    """Skip the running test unless these modules, files on the data path and settings exist."""
    for module in modules or ():
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise SkipTest(f"needs the module {module}") from error
    for name in datasets or ():
        if not any(Path(folder, name).exists() for folder in data.config.data_path):
            raise SkipTest(f"needs {name} on the data path")
    for key in configurations or ():
        try:
            getattr(config, key)
        except ConfigurationError as error:
            raise SkipTest(f"needs the setting {key}") from error


def skip_if_configuration_set(
    configuration: str, value: object, message: str | None = None
) -> None:
    if getattr(config, configuration) == value:
        raise SkipTest(message or f"does not apply with {configuration}={value!r}")
