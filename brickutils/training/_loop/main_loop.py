"""The loop that feeds batches to an algorithm, and calls extensions back."""

import logging
import signal
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from brickutils._state.kinds import is_users
from brickutils._util.config import config
from brickutils._util.profile import Timer
from brickutils._util.settings import own_settings
from brickutils._util.types import Batch
from brickutils.training._log.base import TrainingLog, TrainingLogBase
from brickutils.training._log.sqlite import SQLiteLog
from brickutils.training._loop import endings, populations, steps
from brickutils.training._loop.algorithm import Algorithm, takes_updates, updates_of
from brickutils.training._loop.data import stream_for
from brickutils.training._loop.dispatch import Dispatcher, Unfinished, acting, completing
from brickutils.training._loop.endings import Interrupts, TrainingFinish, forget_ending
from brickutils.training._loop.extension import (
    BaseLoop,
    TrainingExtension,
    sits_out,
    with_subextensions,
)
from brickutils.training._loop.finiteness import FiniteWatch, check_initialized
from brickutils.training._loop.profiling import FIRST_STEP, READ_DATA, TRAIN, LoopProfile
from brickutils.training._model import Model
from brickutils.training._tracking import stages
from brickutils.training._tracking.baseline import Baseline

logger = logging.getLogger(__name__)

BACKENDS: dict[str, Callable[[], TrainingLogBase]] = {"python": TrainingLog, "sqlite": SQLiteLog}
# What ``config.diagnose`` adds to each loop. It lies in a layer above this one.
diagnosing: list[type[TrainingExtension]] = []


class MainLoop(BaseLoop):
    """Trains with ``algorithm`` on ``data_stream``, epoch after epoch, until it is told to stop.

    An extension stops it by setting ``training_finish_requested`` in the log's current row, as
    `FinishAfter` does. A first Ctrl-C ends the run after the epoch, and a second one or SIGTERM
    after the batch; SIGTERM then ends the process, with the status 143. Calling `run` again goes on
    where the loop stopped, unless it has met a limit that still holds.

    It raises `NonFiniteError` if the parameters stop being finite, and keeps the population
    statistics of batch normalization up to date.

    Args:
        algorithm: What learns from each batch, such as a `GradientDescent`.
        data_stream: A stream, or any data that `as_stream` takes. Arrays make a single batch.
        model: The `Model` of the cost. Training does not need one; with it, checkpoints also hold
            the parameters that are not trained.
        log: The log to write to. ``None`` makes a new one.
        log_backend: The kind of that new log: ``"python"``, in memory, or ``"sqlite"``. ``None``
            means ``config.log_backend``.
        extensions: What monitors, prints, saves and stops the run. They are called in this order,
            so put one that reads a record after the one that writes it.
        hyperparameters: Values of your own by name, for checkpoints to record beside the loop's.

    Attributes:
        profile: Where the time has gone; see ``profile.report()``.
        step_checks: Called with the batch straight after each step. One that raises says that the
            step was not applied.
        resources: What is to be released when `run` ends, however it does.
    """

    _backends = BACKENDS

    def __init__(
        self,
        algorithm: Algorithm,
        data_stream: object,
        model: Model | None = None,
        log: TrainingLogBase | None = None,
        log_backend: str | None = None,
        extensions: Iterable[TrainingExtension] | None = None,
        *,
        hyperparameters: Mapping[str, object] | None = None,
    ) -> None:
        if log is None:
            kind = log_backend or config.log_backend
            if kind not in self._backends:
                raise KeyError(f"There is no log back end {kind!r}; choose from {list(BACKENDS)}.")
            log = self._backends[kind]()
        extensions = extensions if isinstance(extensions, list) else list(extensions or ())
        super().__init__(algorithm, stream_for(data_stream, algorithm, extensions), model, log)
        self.extensions = extensions
        # A subclass may have an attribute of its own by this name.
        if hyperparameters is not None or not hasattr(self, "hyperparameters"):
            self.hyperparameters = own_settings(hyperparameters)
        self.profile = LoopProfile()
        self.baseline: Baseline | None = None
        self.is_in_doubt = self._restored = self._algorithm_visits = self._has_peers = False
        self._dispatcher = Dispatcher()
        self._interrupts = Interrupts()
        self._ending: endings.Ending | None = None
        self._watch: FiniteWatch | None = None
        self.status.update(training_started=False, epoch_started=False, received_first_batch=False)
        self.status.update(epoch_interrupt_received=False, batch_interrupt_received=False)

    def unfinished_callback(self) -> Unfinished | None:
        """Return the callback that is running, with the extensions that have yet to get it.

        A checkpoint keeps that, so that a resumed run can call those first.
        """
        return self._dispatcher.unfinished(self)

    def watched(self) -> Baseline:
        """Return the record of the loop's state at its start, against which a checkpoint compares.

        For a loop that has not started, the record is taken now.
        """
        if self.baseline is None:
            self.baseline = Baseline(self)
        if not self.baseline.watches:
            self.baseline.complete(self)
        return self.baseline

    def expect_restored(self, unfinished: Unfinished | None) -> None:
        """Tell the loop that it comes from a checkpoint.

        `run` then first completes ``unfinished``, the callback in which that was saved, and ends at
        once if the run was already over.
        """
        self._dispatcher.pending, self._restored = unfinished, True

    def __getstate__(self) -> dict[str, Any]:
        idle = dict.fromkeys(("callback", "waiting", "_deferred", "_watch"))
        anew = {"_dispatcher": Dispatcher(self.unfinished_callback()), "resources": ExitStack()}
        return {**vars(self), **idle, **anew}

    def check_finite(self) -> None:
        """Raise `NonFiniteError` if training has left a value that is not finite."""
        if self._watch is not None:
            self._watch.check(self.status["iterations_done"])

    def run(self) -> None:
        """Train until an extension, a signal or an exception ends the run."""
        for kind in diagnosing if config.diagnose else ():
            if not any(isinstance(x, kind) for x in self.extensions):
                # In a new list, as the script may give its own to another loop too.
                self.extensions = [*self.extensions, kind()]
        for extension in self.extensions:
            if isinstance(extension, type) or not hasattr(extension, "dispatch"):
                raise TypeError(f"Expected an extension, such as Printing(); got {extension!r}.")
            extension.main_loop = self
        self._has_peers = self.peers.size > 1
        with self._interrupts.listening(), self.resources:
            try:
                self._train()
                self.check_finite()
                self._finish()
                (terminated,) = self.peers.any_of([self._interrupts.terminated], "finishing")
            except (Exception, KeyboardInterrupt) as error:
                self._fail(error)
                raise
            finally:
                self._watch = None
                if config.profile:
                    self.peers.once(self.profile.report)
        if terminated or self._interrupts.terminated:
            self._after_sigterm()

    def _after_sigterm(self) -> None:
        # Or the script would go on to take the run for a result.
        raise SystemExit(128 + signal.SIGTERM)

    def _train(self) -> None:
        try:
            self._start()
            self._watch = self._new_watch()
            with Timer("training", self.profile):
                self._catch_up()
                while self._run_epoch():
                    pass
        except TrainingFinish as finish:
            self.peers.announce(finish)

    def _start(self) -> None:
        self.profile.current.clear()
        self._restored |= self._may_be_over()
        forget_ending(self.log)
        if not self.status["training_started"]:
            self._set_up()
        self.watched().note_extensions(self)
        stages.begin(self, self.watched())
        self._dispatcher.start(self)
        self._algorithm_visits = is_users(type(self.algorithm))
        self.is_in_doubt = False
        if self.status["iterations_done"]:
            # An extension may have put the log of an interrupted run in place.
            forget_ending(self.log)
            self.log.resume()
            self._run_extensions("on_resumption")

    def _may_be_over(self) -> bool:
        """Whether to ask for the limits before anything is trained."""
        return True

    def _new_watch(self) -> FiniteWatch | None:
        return FiniteWatch(self.algorithm)

    def _set_up(self) -> None:
        if isinstance(self._model, Model):
            self._model.check_sanity(self.algorithm)
        self.baseline = Baseline(self)
        deferred = self._run_deferring("before_training")
        check_initialized(self.algorithm, self._model)
        self._attend_to_populations()
        with Timer("initialization", self.profile):
            self.algorithm.initialize()
        self.baseline.complete(self)
        for action in deferred:
            action()
            forget_ending(self.log)
        self.status["training_started"] = True

    def _run_deferring(self, name: str) -> list[Callable[[], None]]:
        """Run a callback, and return what `once_set_up` was given meanwhile."""
        deferred = self._deferred = []
        try:
            self._run_extensions(name)
        finally:
            self._deferred = None
        return deferred

    def _attend_to_populations(self) -> None:
        # An extension may have updates of its own, as a monitor does.
        updated = [x for each in with_subextensions(self.extensions) for x, _ in updates_of(each)]
        if takes_updates(self.algorithm):
            populations.keep_up_to_date(self.algorithm, self.population_decay, updated)
        populations.check_populations_are_known(self.algorithm, updated)

    def _catch_up(self) -> None:
        """Do what the run that saved this loop did between the saving and its next batch."""
        unfinished, restored = self._dispatcher.pending, self._restored
        self._dispatcher.pending, self._restored = None, False
        if unfinished:
            with completing(self, unfinished) as due:
                self._run_extensions(unfinished.callback, *unfinished.arguments, extensions=due)
            if unfinished.callback == "before_batch":
                self._train_on(*unfinished.arguments)
        if restored and endings.is_over(self, self._ending):
            self.log.current_row["training_finish_requested"] = True
        else:
            self._ending = None
        if unfinished or restored:
            self._stop_if_asked(epoch_is_over=not self.status["epoch_started"])

    def _run_epoch(self) -> bool:
        """Run an epoch, or what is left of one. Return whether the stream had one."""
        # A log that was loaded without its iterator may stand in the middle of an epoch.
        if not self.status["epoch_started"] or self.epoch_iterator is None:
            self.position.before_epoch()
            try:
                with Timer(READ_DATA, self.profile):
                    self.epoch_iterator = self.data_stream.get_epoch_iterator(as_dict=True)
            except StopIteration:
                return False
            self.position.opened()
            self.status.update(epoch_started=True, received_first_batch=False)
            self._run_extensions("before_epoch")
        elif self.position.batches is None:
            # An extension has put in the iterator of another run.
            self.position.opened()
        with Timer("epoch", self.profile):
            while (batch := self._read_batch()) is not None:
                self._run_extensions("before_batch", batch)
                self._train_on(batch)
            steps.finish_group(self)
        status, self.position.batches = self.status, None
        status["epoch_started"] = False
        status["epochs_done"] += 1
        status["_epoch_ends"] += [status["iterations_done"]]
        self._run_extensions("after_epoch")
        self._stop_if_asked(epoch_is_over=True)
        return True

    def _read_batch(self) -> Batch | None:
        assert self.epoch_iterator is not None
        position = self.position
        if position.is_due:
            position.before_read()
        position.is_spoilt = True
        position.batch = batch = self.profile.timed(READ_DATA, next, self.epoch_iterator, None)
        position.is_spoilt = False
        position.batches += batch is not None
        if self._has_peers:
            doing = "at the end of an epoch" if batch is None else "reading a batch"
            self.peers.gather(None, doing)
        if not self.log.status["received_first_batch"]:
            if batch is None:
                raise ValueError(
                    f"The stream gave no batch in epoch {self.status['epochs_done'] + 1}. If it "
                    "reads from a generator, the first epoch has used that up: give it a list."
                )
            self.status["received_first_batch"] = True
        return batch

    def _train_on(self, batch: Batch) -> None:
        algorithm = self.algorithm
        section = FIRST_STEP if getattr(algorithm, "will_compile", False) else TRAIN
        status = self.log.status
        done = status["iterations_done"] + 1
        if self._algorithm_visits:
            self.position.visit("the algorithm", is_rare=False)
        try:
            self.profile.timed(section, algorithm.process_batch, batch)
            status["iterations_done"] = done
            for check in self.step_checks:
                check(batch)
        except Exception:
            is_counted = status["iterations_done"] == done
            self._dispatcher.failed = Unfinished("before_batch", (batch,), [], is_counted)
            raise
        if self._watch is not None:
            self._watch.after_step(batch, done)
        self._run_extensions("after_batch", batch)
        self._stop_if_asked(epoch_is_over=False)

    def _stop_if_asked(self, epoch_is_over: bool) -> None:
        endings.stop_if_asked(self, self._interrupts, self._has_peers, epoch_is_over)

    def _finish(self) -> None:
        self.log.current_row["training_finished"] = True
        if self.status["epoch_interrupt_received"] or self.status["batch_interrupt_received"]:
            self._run_extensions("on_interrupt")
        for action in self._run_deferring("after_training"):
            action()
        if requester := self.log.finish_requester:
            self._ending, self.log.finish_requester = endings.Ending(requester), None

    def _fail(self, error: BaseException) -> None:
        # Ctrl-C can come between a step and its counting, and so anywhere.
        self.is_in_doubt = isinstance(error, KeyboardInterrupt)
        with self.peers.failing(error):
            self.log.current_row.pop("training_finished", None)
            self.log.current_row["got_exception"] = "".join(traceback.format_exception(error))
            for extension in self.extensions:
                try:
                    self._run_extensions("on_error", error, extensions=[extension])
                except Exception:
                    logger.exception("%r failed while it handled the error below.", extension)

    def _run_extensions(
        self, name: str, *args: object, extensions: Sequence[TrainingExtension] | None = None
    ) -> None:
        for extension in acting(self.extensions if extensions is None else extensions, name, self):
            if not (self._has_peers and sits_out(extension)):
                self.profile.timed(name, self._dispatcher.call, self, extension, name, args)
