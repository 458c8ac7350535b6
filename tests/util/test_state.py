import random

import numpy as np
import pytest

from brickutils._util.state import generator_state, restore_generator


@pytest.mark.parametrize("kind", [np.random.RandomState, np.random.default_rng, random.Random])
def test_a_generator_goes_back(kind):
    first, second = kind(1), kind(2)
    restore_generator(second, generator_state(first))
    assert first.random() == second.random()
