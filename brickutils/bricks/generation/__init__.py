"""Generating sequences: attention, readouts, the generator that joins them, and beam search."""

from brickutils.bricks._attention.content import (
    AbstractAttention,
    GenericSequenceAttention,
    SequenceContentAttention,
    ShallowEnergyComputer,
)
from brickutils.bricks._attention.transitions import (
    AbstractAttentionRecurrent,
    AttentionRecurrent,
    FakeAttentionRecurrent,
)
from brickutils.bricks.generation._emitters import (
    AbstractEmitter,
    AbstractFeedback,
    LookupFeedback,
    SoftmaxEmitter,
    TrivialEmitter,
    TrivialFeedback,
)
from brickutils.bricks.generation._generators import BaseSequenceGenerator, SequenceGenerator
from brickutils.bricks.generation._readouts import AbstractReadout, Readout
from brickutils.bricks.generation._search import BeamSearch

__all__ = [
    "AbstractAttention", "AbstractAttentionRecurrent", "AbstractEmitter", "AbstractFeedback",
    "AbstractReadout", "AttentionRecurrent", "BaseSequenceGenerator", "BeamSearch",
    "FakeAttentionRecurrent", "GenericSequenceAttention", "LookupFeedback", "Readout",
    "SequenceContentAttention", "SequenceGenerator", "ShallowEnergyComputer", "SoftmaxEmitter",
    "TrivialEmitter", "TrivialFeedback",
]  # fmt: skip
