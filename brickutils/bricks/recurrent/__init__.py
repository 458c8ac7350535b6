"""Bricks that are applied step by step along time-major sequences."""

from brickutils.bricks.recurrent._architectures import LSTM, GatedRecurrent, SimpleRecurrent
from brickutils.bricks.recurrent._base import BaseRecurrent, recurrent
from brickutils.bricks.recurrent._compound import (
    RECURRENTSTACK_SEPARATOR,
    Bidirectional,
    RecurrentStack,
)

__all__ = [
    "LSTM", "RECURRENTSTACK_SEPARATOR", "BaseRecurrent", "Bidirectional", "GatedRecurrent",
    "RecurrentStack", "SimpleRecurrent", "recurrent",
]  # fmt: skip
