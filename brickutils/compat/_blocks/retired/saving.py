"""How the first Blocks saved a run: as a plain pickle, or as the folder of ``blocks.dump``."""

import logging
import os
import pickle
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike
from pytensor.graph.basic import Variable

from brickutils._util.files import PathLike, is_device_or_pipe, replacing
from brickutils.bricks import Brick
from brickutils.bricks.select import Selector
from brickutils.compat._blocks.spellings.extensions import save_separately_filenames
from brickutils.extensions import SimpleExtension, TrainingExtension
from brickutils.extensions._saving.checkpoint import SAVED_TO, Checkpoint
from brickutils.extensions._saving.loading import LOADED_FROM
from brickutils.graph import ComputationGraph
from brickutils.training import MainLoop, Model, checkpoints
from brickutils.training._log.base import TrainingLogBase
from brickutils.training._loop.extension import BaseLoop
from brickutils.training._values import Assignment, keyed, value_of
from brickutils.training.checkpoints import load_parameters
from brickutils.training.checkpoints._archive import binary, npz_bytes
from brickutils.training.checkpoints._pickling import DEFAULT_PROTOCOL, pickled, unpickled

logger = logging.getLogger(__name__)

Holder = Brick | Sequence[Brick] | Selector | ComputationGraph
# What stood for "/" in the names of saved parameters.
BRICK_DELIMITER = "-"


def pickle_dump(object_: object, file: IO[Any], protocol: int = DEFAULT_PROTOCOL) -> None:
    """Write a pickle for ``pickle.load``, however deep the graphs that it holds."""
    binary(file).write(pickled(object_, {}, protocol))


def secure_pickle_dump(object_: object, path: PathLike) -> None:
    """`pickle_dump` to ``path``, which is never half written."""
    checkpoints.secure_dump(object_, path, pickle_dump)


def pickle_separately(checkpoint: Checkpoint, path: str) -> list[str]:
    """Write ``run_log.pkl`` and its kin, which older scripts read. Return what went wrong."""
    shortcomings = []
    paths = {} if is_device_or_pipe(path) else save_separately_filenames(checkpoint, path)
    for name, own_path in paths.items():
        try:
            secure_pickle_dump(getattr(checkpoint.main_loop, name), own_path)
        except pickle.PicklingError:
            shortcomings.append(f"{own_path} is not written, as the {name} cannot be pickled.")
    return shortcomings


def load_pickle(path: PathLike) -> Any:
    """Undo `secure_pickle_dump`. This runs whatever code the file says."""
    with open(path, "rb") as file:
        return unpickled(file, {})


def continue_training(path: PathLike) -> MainLoop:
    """Run on the main loop in a plain pickle or in a checkpoint, and return it."""
    with open(path, "rb") as file:
        if file.read(1) != b"\x80":
            return checkpoints.continue_training(path)
    loop = load_pickle(path)
    loop.expect_restored(loop.unfinished_callback())
    loop.run()
    return loop


@contextmanager
def _recording(loop: BaseLoop, path: PathLike) -> Iterator[None]:
    earlier = (row := loop.log.current_row).get(SAVED_TO, ())
    row[SAVED_TO] = (*earlier, path)
    try:
        yield
    except BaseException:
        row[SAVED_TO] = earlier
        raise


class SerializeMainLoop(SimpleExtension):
    """Pickles the main loop, by default at its end, and records ``saved_to``.

    Each attribute of ``save_separately`` also gets a file of its own, such as ``run_log.pkl``. A
    condition's argument overrides ``path``.
    """

    save_separately_filenames = save_separately_filenames

    def __init__(
        self, path: PathLike, save_separately: Iterable[str] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**{"after_training": True, **kwargs})
        self.path = os.fspath(path)
        self.save_separately = list(save_separately or ())

    def do(self, callback_name: str, *args: Any) -> None:
        _, from_user = self.parse_args(callback_name, args)
        path = from_user[0] if from_user else self.path
        with _recording(self.main_loop, path):
            secure_pickle_dump(self.main_loop, path)
            for name, own_path in self.save_separately_filenames(path).items():
                secure_pickle_dump(getattr(self.main_loop, name), own_path)


def save_parameter_values(
    param_values: Mapping[str, ArrayLike], path: PathLike | IO[bytes]
) -> None:
    """Write arrays by key to an npz, with ``-`` for each ``/``. A path gains ``.npz``."""
    # Where a name has a "-" of its own, it could not be told from a delimiter.
    delimiter = "|" if any("-" in key for key in param_values) else "-"
    content = npz_bytes({k.replace("/", delimiter): np.asarray(x) for k, x in param_values.items()})
    if not isinstance(path, str | os.PathLike):
        path.write(content)
        return
    with replacing(os.fspath(path).removesuffix(".npz") + ".npz") as staging:
        staging.write_bytes(content)


def extract_parameter_values(bricks: Holder) -> OrderedDict[str, np.ndarray]:
    """Return the values by key of the parameters of bricks, a selector, a graph or a model."""
    if isinstance(bricks, Model):
        return bricks.get_parameter_values()
    return OrderedDict((key, value_of(x)) for key, x in _parameters(bricks).items())


def inject_parameter_values(bricks: Holder, param_values: Mapping[str, ArrayLike]) -> None:
    """Undo `extract_parameter_values`. Unknown and missing keys are logged."""
    if isinstance(bricks, Model):
        bricks.set_parameter_values(param_values)
        return
    found = Assignment.match(_parameters(bricks), param_values)
    if found.misfits:
        raise ValueError("\n  ".join(["No parameter was set:", *found.misfit_lines()]))
    if remarks := [*found.unknown_lines(), *found.missing_lines()]:
        logger.error("%s", "\n  ".join(["Only some parameters were set:", *remarks]))
    found.apply()


def _parameters(holder: Holder) -> Mapping[str, Variable]:
    if isinstance(holder, ComputationGraph):
        return keyed(holder.parameters)
    return (holder if isinstance(holder, Selector) else Selector(holder)).get_parameters()


class MainLoopDumpManager:
    """Writes and reads the three files in ``folder``. A step rule's buffers are not among them."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = os.fspath(folder)

    @property
    def path_to_parameters(self) -> str:
        return os.path.join(self.folder, "params.npz")

    @property
    def path_to_iteration_state(self) -> str:
        return os.path.join(self.folder, "iterations_state.pkl")

    @property
    def path_to_log(self) -> str:
        return os.path.join(self.folder, "log")

    def dump_parameters(self, main_loop: BaseLoop) -> None:
        save_parameter_values(extract_parameter_values(main_loop.model), self.path_to_parameters)

    def dump_iteration_state(self, main_loop: BaseLoop) -> None:
        secure_pickle_dump(main_loop.iteration_state, self.path_to_iteration_state)

    def dump_log(self, main_loop: BaseLoop) -> None:
        secure_pickle_dump(main_loop.log, self.path_to_log)

    def dump(self, main_loop: BaseLoop) -> None:
        """Write all three, and make the folder if need be."""
        os.makedirs(self.folder, exist_ok=True)
        self.dump_parameters(main_loop)
        self.dump_iteration_state(main_loop)
        self.dump_log(main_loop)

    def load_parameters(self) -> Mapping[str, np.ndarray]:
        return load_parameters(self.path_to_parameters)

    def load_iteration_state(self) -> tuple[Any, Any]:
        return load_pickle(self.path_to_iteration_state)

    def load_log(self) -> TrainingLogBase:
        return load_pickle(self.path_to_log)

    def load(self) -> tuple[Any, Any, Any]:
        return self.load_parameters(), self.load_iteration_state(), self.load_log()

    def load_to(self, main_loop: BaseLoop) -> None:
        """Put all three into ``main_loop``."""
        parameters, iteration_state, log = self.load()
        inject_parameter_values(main_loop.model, parameters)
        main_loop.iteration_state, main_loop.log = iteration_state, log
        # Whether the loop has been set up is a fact about this process.
        log.status["training_started"] = False


class Dump(SimpleExtension):
    """Dumps the run to the folder ``state_path``, by default at its end."""

    def __init__(self, state_path: PathLike, **kwargs: Any) -> None:
        super().__init__(**{"after_training": True, **kwargs})
        self.manager = MainLoopDumpManager(state_path)

    def do(self, callback_name: str, *args: object) -> None:
        with _recording(self.main_loop, self.manager.folder):
            self.manager.dump(self.main_loop)


class LoadFromDump(TrainingExtension):
    """Before training, goes on from the folder ``state_path`` if there is one. This unpickles."""

    def __init__(self, state_path: PathLike, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.manager = MainLoopDumpManager(state_path)

    def before_training(self) -> None:
        if not os.path.exists(self.manager.folder):
            logger.warning("There is no dump %s, so nothing is loaded.", self.manager.folder)
            return
        self.manager.load_to(self.main_loop)
        self.main_loop.log.current_row[LOADED_FROM] = self.manager.folder
