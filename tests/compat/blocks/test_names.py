"""What the modules of ``blocks`` offer, and what they leave out."""

import importlib
import inspect

import pytest
from blocks import config
from blocks.bricks import (
    MLP,
    Brick,
)
from blocks.bricks.conv import Convolutional
from blocks.initialization import Constant

import brickutils
from brickutils.compat._blocks.aliases import MODULES
from brickutils.compat._blocks.omissions import LEFT_OUT


def test_the_config_module_is_also_the_config():
    from blocks.config_parser import config as parsed

    assert parsed is config.config is brickutils.config
    try:
        config.default_seed = 7
        assert parsed.default_seed == config.default_seed == 7
    finally:
        del parsed.default_seed
    assert config.default_seed == 1


def test_classes_derive_from_the_native_ones_and_keep_their_signatures():
    from blocks.bricks.base import _Brick

    assert issubclass(MLP, brickutils.bricks.MLP)
    assert type(MLP) is _Brick
    assert list(inspect.signature(Convolutional).parameters)[:2] == ["filter_size", "num_filters"]


def test_star_imports_do_not_hide_the_brick_sequence_or_the_scheme_identity():
    for name in MODULES:
        names = vars(importlib.import_module(name))
        assert issubclass(names.get("Sequence", MLP), brickutils.bricks.Sequence), name
        if name not in ("blocks.bricks", "blocks.bricks.simple"):
            assert not issubclass(names.get("Identity", Constant), Brick), name


def test_what_is_left_out_gives_advice():
    for dotted in LEFT_OUT:
        module, _, name = dotted.rpartition(".")
        with pytest.raises(ImportError if name == "*" else NotImplementedError, match="has no"):
            getattr(importlib.import_module(module), name)()
