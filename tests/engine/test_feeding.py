import pickle

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_array_equal

from brickutils import shared_floatx
from brickutils.engine._feeding import BatchFunction, Feeder


def fed(value, dtype, shape=(None,)):
    return Feeder([pt.tensor("features", dtype=dtype, shape=shape)])({"features": value})[0]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (np.array([0.1, np.inf, np.nan]), "float32"),
        (np.array([255], "uint8"), "float32"),
        (np.array([3, 255]), "uint8"),
        (np.array([1.5], ">f8"), "float64"),
        ([True, False], "int64"),
        ([0, 1], "bool"),
        ([], "int64"),
    ],
)
def test_values_that_keep_their_meaning_are_cast(value, dtype):
    assert_array_equal(fed(value, dtype), np.asarray(value).astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("value", "dtype", "came"),
    [
        ([0.5], "int64", "float64"),
        ([256], "uint8", "value 256"),
        ([-1], "uint64", "value -1"),
        ([2], "bool", "value 2"),
        ([1e300], "float32", r"value 1e\+300"),
        ([1j], "float64", "complex128"),
        (["1"], "float64", "U1"),
        ([None], "float64", "object"),
        ([[1.0]], "float64", r"\(1, 1\) \(rank 2\)"),
        ([[1], [1, 2]], "float64", "different lengths"),
    ],
)
def test_a_refusal_names_the_source_what_came_and_what_is_needed(value, dtype, came):
    with pytest.raises(ValueError, match=rf"'features' came as .*{came}.* needs {dtype}.*rank 1"):
        fed(value, dtype)


def test_a_known_size_is_checked():
    with pytest.raises(ValueError, match=r"\(2, 4\).*\(\?, 3\)"):
        fed(np.ones((2, 4)), "float64", (None, 3))


def test_missing_sources_are_all_named():
    feeder = Feeder([pt.matrix("features"), pt.lvector("targets")])
    with pytest.raises(ValueError, match=r"'features'.*'targets'.*int64.*\['labels'\]"):
        feeder({"labels": [1]})
    with pytest.raises(TypeError, match="as_dict=True"):
        feeder(([[1.0]], [1]))


def test_inputs_need_distinct_names():
    with pytest.raises(ValueError, match="have none"):
        Feeder([pt.vector()])
    with pytest.raises(ValueError, match=r"\['x'\]"):
        Feeder([pt.vector("x"), pt.vector("x")])


def test_a_batch_function_takes_any_layout_and_pickles(backend):
    x, total = pt.matrix("x"), shared_floatx(0)
    step = BatchFunction([x.sum(axis=0)], {total: total + x[0, 0]})
    data = np.arange(1.0, 7.0).reshape(2, 3)
    layouts = [data, data.T, data[:, ::2], np.broadcast_to(data[0], (2, 3))]
    for array in layouts:
        assert_array_equal(step({"x": array, "unused": None})[0], array.sum(axis=0))
    twin = pickle.loads(pickle.dumps(step))
    twin({"x": data})
    assert (total.get_value(), twin.updates[0][0].get_value()) == (4, 5)


def test_a_given_input_needs_no_source():
    x, y = pt.scalar("x"), pt.scalar("y")
    assert BatchFunction([x + 1], givens={x: 2 * y})({"y": 3}) == [7]
