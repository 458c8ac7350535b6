"""Algorithms, logs and main loops with the meanings that they had in Blocks."""

from collections.abc import Callable, Mapping
from typing import Any

from pytensor.graph.basic import Variable

from brickutils import algorithms, training
from brickutils._util.state import State, UnsavableStateError
from brickutils.compat._blocks import testing
from brickutils.compat._blocks.meanings.step_rules import senses_of_betas
from brickutils.compat._patching import StandsForNative, same_signature
from brickutils.compat._theano.graph.modes import translated
from brickutils.compat._vintages.changes import ADAM_BETAS
from brickutils.training._log import base as log

# NumPy and pandas tell arrays from dictionaries by asking for these.
_OF_ARRAYS = frozenset({"ndim", "shape", "size", "dtype", "dtypes", "name", "index", "columns"})


class UpdatesAlgorithm(algorithms.UpdatesAlgorithm, metaclass=StandsForNative):
    def process_batch(self, batch: Mapping[str, Any]) -> None:
        # A subclass's `initialize` may have compiled `_function` itself, from `inputs`.
        function: Any = self._function
        if function is None or hasattr(function, "feeder"):
            super().process_batch(batch)
        else:
            function(*(batch[x.name] for x in self.inputs))

    def _function_of(self, updates: Any) -> Any:
        if "mode" in self.theano_func_kwargs:
            self.theano_func_kwargs["mode"] = translated(self.theano_func_kwargs["mode"])
        return super()._function_of(updates)


class GradientDescent(algorithms.GradientDescent, UpdatesAlgorithm):
    """Other meanings show in a checkpoint's values or shapes. That of Adam's betas does not."""

    def state_dict(self) -> State:
        senses = senses_of_betas(getattr(self, "step_rule", None))
        return {"betas_weigh_the_new": senses.pop()} if len(senses) == 1 else {}

    def load_state_dict(self, state: State) -> None:
        saved = state.get("betas_weigh_the_new")
        if saved is not None and senses_of_betas(self.step_rule) == {not saved}:
            side, year = ("before", 2016) if saved else ("since", 2018)
            raise UnsavableStateError(
                f"it was saved with Adam's betas as they were {side} {ADAM_BETAS.day}. Give the "
                f"date that the saved run had, such as --as-of {year}"
            )


class Restrict(algorithms.Restrict, metaclass=StandsForNative):
    def rules_for(self, parameter: Variable) -> list[algorithms.StepRule]:
        """What it passed on took the gradient itself as its step."""
        return super().rules_for(parameter) if self._takes(parameter) else [self]


class Status(dict[str, Any]):
    """A status whose entries are attributes too, as in ``status.epochs_done``."""

    __slots__ = ()
    __setattr__ = dict.__setitem__

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"The status has no {name!r}; it has {list(self)}.")
        return self[name]


class Records(log.Row):
    """A row whose records are attributes too. One that it lacks is ``None``."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name not in self and (name.startswith("_") or name in _OF_ARRAYS):
            raise AttributeError(name)
        return self.get(name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in log.Row.__slots__:
            object.__setattr__(self, name, value)
        else:
            self[name] = value


class TrainingLog(training.TrainingLog, metaclass=StandsForNative):
    _status_class, _row_class = Status, Records


BACKENDS: dict[str, Callable[[], log.TrainingLogBase]] = {
    "python": TrainingLog,
    "sqlite": training.SQLiteLog,
}


class MainLoop(training.MainLoop, metaclass=StandsForNative):
    """A loop that trains on whatever it is given, and again whenever it is run."""

    _backends = BACKENDS

    @same_signature(training.MainLoop.__init__)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # The order was once the model, the stream, the algorithm.
        if args and not hasattr(args[0], "process_batch"):
            if len(args) >= 3 and hasattr(args[2], "process_batch"):
                args = (args[2], args[1], args[0], *args[3:])
            elif len(args) < 3 and "algorithm" in kwargs and "model" not in kwargs:
                args, kwargs["model"] = (kwargs.pop("algorithm"), *args[1:]), args[0]
        super().__init__(*args, **kwargs)

    @property
    def model(self) -> training.Model:
        return super().model

    @model.setter
    def model(self, model: training.Model) -> None:
        self._model = model

    def _after_sigterm(self) -> None:
        pass

    def _may_be_over(self) -> bool:
        return False

    def _new_watch(self) -> None:
        return None

    def _attend_to_populations(self) -> None:
        pass


class MockMainLoop(testing.MockMainLoop, MainLoop):
    pass


__all__ = [
    "GradientDescent", "MainLoop", "MockMainLoop", "Restrict", "TrainingLog", "UpdatesAlgorithm",
]  # fmt: skip
