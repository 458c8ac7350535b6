"""``blocks.dump``: a run as a folder of its parameters, its place in the data and its log."""

import logging
import os
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike
from pytensor.graph.basic import Variable

from brickutils._util.files import PathLike, replacing
from brickutils.bricks import Brick
from brickutils.bricks.select import Selector
from brickutils.compat._blocks.retired.pickles import load_pickle, secure_pickle_dump
from brickutils.extensions import SimpleExtension, TrainingExtension
from brickutils.extensions._saving.checkpoint import SAVED_TO
from brickutils.extensions._saving.loading import LOADED_FROM
from brickutils.graph import ComputationGraph
from brickutils.training import Model
from brickutils.training._log.base import TrainingLogBase
from brickutils.training._loop.extension import BaseLoop
from brickutils.training._values import Assignment, keyed, value_of
from brickutils.training.checkpoints import load_parameters
from brickutils.training.checkpoints._writing import npz_bytes

logger = logging.getLogger(__name__)

Holder = Brick | Sequence[Brick] | Selector | ComputationGraph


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
        """Return the parameters, the iteration state and the log."""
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
        row = self.main_loop.log.current_row
        earlier = row.get(SAVED_TO, ())
        row[SAVED_TO] = (*earlier, self.manager.folder)
        try:
            self.manager.dump(self.main_loop)
        except BaseException:
            row[SAVED_TO] = earlier
            raise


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
