import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.scan.utils import until

from brickutils import function, grad
from brickutils.engine import scan

rng = np.random.default_rng(0)


@pytest.mark.parametrize("kept", [slice(None), -1, slice(-3, None)], ids=["all", "last", "three"])
def test_taps_and_their_gradients(agree, kept):
    x, start = pt.matrix(), pt.matrix()
    (fed, unfed), _ = scan(
        lambda before, now, older, old: (before * older + now - old, older),
        {"input": x, "taps": [-1, 0]},
        [{"initial": start, "taps": [-3, -1]}, None],
    )
    given = {x: rng.random((9, 2)), start: rng.random((3, 2))}
    agree(given, [fed[kept], unfed[kept]])
    agree(given, grad(fed[kept].sum() + unfed[kept].sum(), [x, start]))


@pytest.mark.parametrize("limit", [1.0, 20.0, 1e9])
def test_a_loop_that_stops_early(agree, limit):
    x = pt.scalar()
    (powers, halves), _ = scan(
        lambda old: ([old * 2, old / 2], until(old * 2 > x)), None, [pt.ones(()), None], n_steps=10
    )
    agree({x: limit}, [powers, halves])
    agree({x: limit}, [powers[-1]])


def test_states_that_trade_places(agree):
    a, b = pt.vector(), pt.vector()
    (first, second), _ = scan(lambda p, q: (q, p), None, [a, b], n_steps=5)
    agree({a: [1.0, 2.0], b: [3.0, 4.0]}, [first[-1], second[-1]])


def test_a_loop_in_a_loop(agree):
    x = pt.tensor3()

    def inner(rows, total):
        return scan(lambda row, state: state * row + 1, rows, total)[0][-1]

    totals, _ = scan(inner, x, pt.ones_like(x[0, 0]))
    agree({x: rng.random((3, 4, 2))}, [totals, grad(totals.sum(), x)])


def test_a_state_that_changes_its_shape_is_refused():
    x, start = pt.matrix("x"), pt.vector("start")
    states, _ = scan(lambda row, old: row * old.sum(), x, start)
    with pytest.raises(ValueError, match="shape"):
        function([x, start], states, backend="numba")(np.ones((4, 1)), np.ones(3))
