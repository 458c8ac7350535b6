"""Bricks that are applied step by step along time-major sequences."""

from brickutils.bricks.recurrent.architectures import LSTM, GatedRecurrent, SimpleRecurrent
from brickutils.bricks.recurrent.base import BaseRecurrent, recurrent
from brickutils.bricks.recurrent.bidirectional import Bidirectional
from brickutils.bricks.recurrent.stack import RECURRENTSTACK_SEPARATOR, RecurrentStack

__all__ = [
    "LSTM",
    "RECURRENTSTACK_SEPARATOR",
    "BaseRecurrent",
    "Bidirectional",
    "GatedRecurrent",
    "RecurrentStack",
    "SimpleRecurrent",
    "recurrent",
]
