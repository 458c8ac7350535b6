"""`fit`, which puts together the loop that most runs need."""

import time
from collections.abc import Iterable, Mapping, Sequence

from pytensor.graph.basic import Variable

from brickutils._fitting.batching import batches_for
from brickutils._fitting.channels import Channels, listed, switched, under, variables_in
from brickutils._fitting.initializing import initialize_unset
from brickutils._util.console import format_value
from brickutils._util.files import PathLike
from brickutils.algorithms import Adam, GradientDescent, StepRule
from brickutils.extensions import (
    DataStreamMonitoring,
    Diagnosis,
    EarlyStopping,
    EndOnBest,
    FinishAfter,
    ProgressBar,
    Resume,
    TrainingDataMonitoring,
)
from brickutils.graph import ComputationGraph, for_inference, for_training
from brickutils.graph._annotations import get_application_call
from brickutils.graph._choice import Choice, Chosen
from brickutils.graph._paths import SHORT_NAME
from brickutils.training import MainLoop, Model, TrainingExtension


def fit(
    cost: Variable,
    train: object,
    *,
    valid: object = None,
    epochs: int = 10,
    batch_size: int = 32,
    step_rule: StepRule | None = None,
    metrics: Channels | None = None,
    checkpoint: PathLike | None = None,
    extensions: Iterable[TrainingExtension] | None = None,
    patience: int | None = None,
    min_delta: float = 0,
    monitor: str | None = None,
    freeze: Chosen | None = None,
    accumulate: int = 1,
    sources: Sequence[str] | None = None,
    progress: bool = True,
    hyperparameters: Mapping[str, object] | None = None,
    diagnose: bool = True,
) -> MainLoop:
    """Train the parameters of ``cost``, and return the `MainLoop` that did so.

    Parameters that are still all NaN are initialized first. It trains in training mode, and
    validates in inference mode. The log has ``train_cost`` and ``valid_cost`` for each epoch, or
    the like under a name that you gave the cost.

    Args:
        cost: The scalar to minimize.
        train: The data to learn from: anything that `data.as_stream` takes. Arrays are shuffled.
        valid: Such data to evaluate on after each epoch. With ``None`` there is no validation.
        epochs: How many to do in all, with those that ``checkpoint`` has.
        batch_size: For data that does not come in batches.
        step_rule: By default `Adam`.
        metrics: More channels to record: a list of named ones, or a dictionary by name.
        checkpoint: A file to save to after each epoch, and to go on from if it exists.
        extensions: These run after the monitors, so they can read the records.
        patience: Stop after so many epochs without a new best, and end on the best weights.
        min_delta: What a new best has to gain, for the patience.
        monitor: The record that says what is best. By default the cost, on ``valid`` if given.
        freeze: Patterns, bricks or parameters to leave as they are.
        accumulate: How many batches make one step.
        sources: The names of a tuple's items, where the inputs leave those in doubt.
        progress: Whether to show a bar, and a line for each epoch.
        hyperparameters: Values of your own by name, for the checkpoint and the report to show.
        diagnose: Whether to add `Diagnosis`, which tells of mistakes that raise nothing. One among
            ``extensions`` takes its place.
    """
    if not isinstance(cost, Variable) or cost.ndim:
        advice = "Apply the model to an input, and compute a cost from that"
        advice = "Take its .mean()" if isinstance(cost, Variable) else advice
        raise ValueError(f"The cost must be a scalar variable; got {cost!r}. {advice}.")
    if patience is None and (monitor or min_delta):
        raise ValueError("monitor= and min_delta= are for stopping early. Give patience= too.")
    name = _own_name(cost) or "cost"
    metrics = () if metrics is None else metrics
    channels = listed([under(name, cost), *(x for x in listed(metrics) if x is not cost)])
    freeze = Choice(() if freeze is None else freeze).items
    trained = switched(channels, lambda variables: for_training(variables, freeze))
    stream = batches_for(variables_in(channels), train, batch_size, sources, shuffle=True)

    parts: list[TrainingExtension] = [TrainingDataMonitoring(trained, prefix="train")]
    if valid is not None:
        held_out = batches_for(variables_in(channels), valid, batch_size, sources)
        validated = switched(channels, for_inference)
        parts += [
            DataStreamMonitoring(validated, held_out, prefix="valid", before_first_epoch=False)
        ]
    records = [record for part in parts for record in part.records_at_stake()]
    parts += extensions or ()
    if patience is not None:
        cost_record = f"{'train' if valid is None else 'valid'}_{name}"
        record = monitor or cost_record
        choose = min if record in (f"train_{name}", cost_record) else None
        stopping = EarlyStopping(record, choose_best=choose, epochs=patience, min_delta=min_delta)
        parts += [stopping, EndOnBest(record, choose)]
    if diagnose and not any(isinstance(x, Diagnosis) for x in parts):
        parts += [Diagnosis()]
    parts += [FinishAfter(after_n_epochs=epochs)]
    if checkpoint is not None:
        parts += [Resume(checkpoint)]
    parts += [_EpochLines(records, epochs)] if progress else []

    model = Model(trained[0])
    if not model.parameters:
        raise ValueError("The cost has no parameter to train. Build it from bricks.")
    initialize_unset(ComputationGraph(variables_in(trained)))
    descent = GradientDescent(
        trained[0],
        model.parameters,
        Adam() if step_rule is None else step_rule,
        on_unused_sources="ignore",
        freeze=freeze,
        accumulate=accumulate,
    )
    loop = MainLoop(descent, stream, model, extensions=parts, hyperparameters=hyperparameters)
    loop.run()
    return loop


def _own_name(cost: Variable) -> str | None:
    """Return its name, unless that is the one which its brick, or ``mean()``, gave it."""
    call, name = get_application_call(cost), cost.name or ""
    is_given = (
        call and name.startswith(f"{call.brick.name}_") and name.endswith(f"_{SHORT_NAME.of(cost)}")
    )
    return None if is_given or name == "mean" else name


class _EpochLines(ProgressBar):
    """Ends each epoch's bar with one line of its records."""

    def __init__(self, records: list[str], epochs: int) -> None:
        super().__init__(name="Progress")
        self._records, self._epochs = records, epochs

    def on_resumption(self) -> None:
        print(f"Going on after epoch {self.main_loop.status['epochs_done']}.", flush=True)

    def after_epoch(self) -> None:
        started, self._started = self._started, None
        super().after_epoch()
        row = self.main_loop.log.current_row
        shown = [f"{x} {format_value(row[x])}" for x in self._records if x in row]
        shown += [] if started is None else [f"{time.monotonic() - started:.1f} s"]
        done = self.main_loop.status["epochs_done"]
        print(f"Epoch {done}/{self._epochs}: {', '.join(shown)}", flush=True)

    def after_training(self) -> None:
        super().after_training()
        if best := self.main_loop.status.get("best_epoch"):
            print(f"The model has the weights of its best epoch, {best}.", flush=True)
