"""Each meaning that changed, and on which side of the change a program is."""

import sys
import threading
from dataclasses import dataclass, replace
from datetime import date, timedelta

from brickutils._util.stack import user_frame
from brickutils.compat._vintages import setting


@dataclass(frozen=True)
class Verdict:
    """Which meaning an object was made with. It stays with the object, in pickles too.

    Where the date is unknown the object has the last meaning, which `meet` lets nobody rely on.
    """

    is_old: bool = False
    line: str = ""
    reason: str = ""
    question: str = ""

    @property
    def is_settled_as_new(self) -> bool:
        return not (self.is_old or self.question)

    def meet(self) -> None:
        """The meaning changes a number: announce an old one, or stop and ask for the date."""
        if self.question:
            frame = user_frame()[0]
            # Translated Python 2 makes some of its calls through helpers.
            while frame.f_back and "sitecustomize." in frame.f_globals.get("__name__", ""):
                frame = frame.f_back
            message = setting.signed(
                f"{frame.f_code.co_filename}:{frame.f_lineno}: {self.question}"
            )
            if threading.current_thread() is not threading.main_thread():
                # There, Python drops the message.
                print(message, file=sys.stderr)
            raise SystemExit(message)
        if self.line:
            setting.tell_once(self.line, self.reason)


@dataclass(frozen=True)
class Change:
    """``subject`` was ``before``, and from ``day`` on it is ``after``."""

    day: date
    subject: str
    before: str
    after: str

    def verdict(self) -> Verdict:
        period = setting.period()
        if period is None or period.first >= self.day:
            return Verdict()
        if period.last < self.day:
            when = period.last if period.first == period.last else f"{period.last} or earlier"
            return Verdict(
                is_old=True,
                line=f"{self.subject}: {self.before}, as before {self.day}. The date is {when}",
                reason=period.reason,
            )
        return Verdict(
            question=f"{self.subject}: {self.before} before {self.day}, and {self.after} since.\n"
            f"The project's date is unknown: {period.reason}.\n"
            f"Say when it was written, as in `brickutils run --as-of {self.day - timedelta(1)} ...`"
            ", or pass `--as-of 2018` for the last meanings."
        )


ADAM_RATE = Change(date(2015, 3, 4), "Adam's default learning_rate", "0.0002", "0.002")
ADAM_FAST_DECAY = Change(date(2015, 4, 14), "Adam's default decay_factor", "1e-8", "about 1")
ADADELTA = Change(
    date(2015, 4, 24), "AdaDelta's default decay_rate and epsilon", "0 and 1e-7", "0.95 and 1e-6"
)
MNIST_ROWS = Change(date(2015, 5, 8), "MNIST", "rows of pixels from 0 to 1", "images of uint8")
GATES_APART = Change(
    date(2015, 5, 22), "GatedRecurrent", "a matrix and an input for each gate", "one for both"
)
ZERO_STATES = Change(
    date(2015, 5, 22), "The initial states of recurrent bricks", "zeros", "parameters"
)
NOT_FINITE_SCALER = Change(date(2015, 5, 26), "RemoveNotFinite's default scaler", "0.1", "1")
MEAN_ENTROPY = Change(
    date(2015, 8, 8),
    "Softmax.categorical_cross_entropy",
    "the mean over the batch",
    "a value for each example",
)
PARTIAL_WINDOWS = Change(
    date(2015, 11, 6), "Pooling's default ignore_border", "False (a partial window counts)", "True"
)
UNTIED_BIASES = Change(date(2016, 6, 3), "Convolutional's default tied_biases", "False", "True")
ADAM_BETAS = Change(
    date(2017, 1, 25),
    "Adam's beta1 and beta2",
    "the weights of the new gradient",
    "those of the old average",
)
ADAM_SLOW_DECAY = Change(date(2017, 1, 25), "Adam's default decay_factor", "1 - 1e-8", "1")
_THEANO_0_9 = date(2017, 3, 20)
INT8_COMPARISONS = Change(_THEANO_0_9, "Theano's comparisons", "int8", "bool")
ROUNDING = Change(_THEANO_0_9, "Theano's round", "halves away from zero", "halves to even")


def untied_layers() -> Verdict:
    """Return the verdict on two classes that were gone before biases became tied."""
    verdict = UNTIED_BIASES.verdict()
    if verdict.is_old or setting.period() is None:
        return replace(verdict, is_old=True)
    subject = "The default tied_biases of ConvolutionalLayer and ConvolutionalActivation"
    return Verdict(is_old=True, line=f"{subject}: False, as it always was")
