"""Generating sequences: attention, readouts, the generator that joins them, and beam search."""

from brickutils.bricks.generation.attention import (
    AbstractAttention,
    GenericSequenceAttention,
    SequenceContentAttention,
    ShallowEnergyComputer,
)
from brickutils.bricks.generation.emitters import (
    AbstractEmitter,
    AbstractFeedback,
    LookupFeedback,
    SoftmaxEmitter,
    TrivialEmitter,
    TrivialFeedback,
)
from brickutils.bricks.generation.generators import BaseSequenceGenerator, SequenceGenerator
from brickutils.bricks.generation.readouts import AbstractReadout, Readout
from brickutils.bricks.generation.search import BeamSearch
from brickutils.bricks.generation.transitions import (
    AbstractAttentionRecurrent,
    AttentionRecurrent,
    FakeAttentionRecurrent,
)

__all__ = [
    "AbstractAttention",
    "AbstractAttentionRecurrent",
    "AbstractEmitter",
    "AbstractFeedback",
    "AbstractReadout",
    "AttentionRecurrent",
    "BaseSequenceGenerator",
    "BeamSearch",
    "FakeAttentionRecurrent",
    "GenericSequenceAttention",
    "LookupFeedback",
    "Readout",
    "SequenceContentAttention",
    "SequenceGenerator",
    "ShallowEnergyComputer",
    "SoftmaxEmitter",
    "TrivialEmitter",
    "TrivialFeedback",
]
