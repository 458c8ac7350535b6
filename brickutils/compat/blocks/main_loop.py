"""The older spellings of models and main loops."""

from collections.abc import Callable
from typing import Any

from pytensor.graph.basic import Variable

from brickutils.compat.patching import add_aliases, add_keywords, wrap
from brickutils.training import MainLoop, Model


def _get_objective(model: Model) -> Variable:
    """Return the model's only output."""
    if len(model.outputs) != 1:
        raise NotImplementedError(f"A model with {len(model.outputs)} outputs has no objective.")
    return model.outputs[0]


def _with_model_first(native: Callable[..., None], self: Any, *args: Any, **kwargs: Any) -> None:
    """The order was once the model, the stream, the algorithm."""
    if args and not hasattr(args[0], "process_batch"):
        if len(args) >= 3 and hasattr(args[2], "process_batch"):
            args = (args[2], args[1], args[0], *args[3:])
        elif len(args) < 3 and "algorithm" in kwargs and "model" not in kwargs:
            args, kwargs["model"] = (kwargs.pop("algorithm"), *args[1:]), args[0]
    native(self, *args, **kwargs)


def _set_model(main_loop: MainLoop, model: Any) -> None:
    main_loop._model = model


def adapt() -> None:
    """Add the spellings."""
    add_keywords(Model, "set_parameter_values", param_values="parameter_values")
    add_aliases(
        Model,
        get_params="get_parameter_dict",
        get_param_values="get_parameter_values",
        set_param_values="set_parameter_values",
    )
    Model.get_objective = _get_objective  # type: ignore[attr-defined]
    wrap(MainLoop, "__init__", _with_model_first)
    MainLoop.model = vars(MainLoop)["model"].setter(_set_model)  # type: ignore[method-assign]
