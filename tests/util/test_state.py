import functools
import random
from types import SimpleNamespace

import numpy as np
import pytest

from brickutils.util.state import generator_state, generators_of, restore_generator

SHARED = np.random.default_rng(0)


@pytest.mark.parametrize("kind", [np.random.RandomState, np.random.default_rng, random.Random])
def test_a_generator_goes_back(kind):
    first, second = kind(1), kind(2)
    restore_generator(second, generator_state(first))
    assert first.random() == second.random()


def test_the_generators_that_a_function_draws_from_are_found():
    own, holder = SHARED, SimpleNamespace(rng=SHARED)
    functions = [
        lambda: own.random(),
        lambda: holder.rng.random(),
        lambda: [SHARED.random() for _ in later],
        functools.partial(print, SHARED),
        SHARED.permutation,
    ]
    assert [generators_of(function) for function in functions] == [[SHARED]] * 5
    later = ()
