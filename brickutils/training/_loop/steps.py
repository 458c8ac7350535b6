"""Keeping a loop and its extensions in time with an algorithm that accumulates batches."""

from brickutils.algorithms._descent import GradientDescent
from brickutils.training._loop.extension import BaseLoop, sits_out, with_subextensions
from brickutils.training._loop.profiling import TRAIN
from brickutils.training._loop.triggers import ABOUT_A_BATCH, SimpleExtension, Test, always_true


class PerStep(SimpleExtension):
    """An extension for which a group of accumulated batches is one batch.

    Counting triggers, such as ``every_n_batches``, count batches all the same.
    """

    def _holds(self, test: Test) -> bool:
        loop = self.main_loop
        algorithm = _accumulating(loop)
        if algorithm and test is always_true and loop.callback in ABOUT_A_BATCH:
            return not algorithm.is_within_group(loop.callback == "after_batch")
        return super()._holds(test)

    def after_short_group(self) -> None:
        """Do what is due after a step that no batch was known to bring."""
        for on, test, arguments in self._conditions:
            if on == "after_batch" and test is always_true:
                self.do(on, {}, *arguments)


def steps_done(loop: BaseLoop) -> int:
    """Return how many steps the algorithm has taken."""
    if (algorithm := _accumulating(loop)) and algorithm.accumulation:
        return algorithm.accumulation.steps_done
    return loop.status["iterations_done"]


def finish_group(loop: BaseLoop) -> None:
    """Take the step of the batches that are left over at the end of an epoch."""
    if (algorithm := _accumulating(loop)) and loop.profile.timed(TRAIN, algorithm.finish_group):
        for extension in with_subextensions(loop.extensions):
            if isinstance(extension, PerStep) and not sits_out(extension):
                if extension.reaches_the_data:
                    loop.position.visit((id(extension), "after_epoch"), is_rare=True)
                loop.log.writer = extension
                extension.after_short_group()
        loop.log.writer = None


def _accumulating(loop: BaseLoop) -> GradientDescent | None:
    algorithm = getattr(loop, "algorithm", None)
    return algorithm if isinstance(algorithm, GradientDescent) and algorithm.accumulation else None
