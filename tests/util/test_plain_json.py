import json
from collections import deque

import numpy as np
import pytest

from brickutils._util.plain_json import Encoder, decode

VALUES = [
    [None, True, 2**100, -0.1, "é", b"\0\xff", 1j, float("nan"), -float("inf")],
    {"$": 1, (1, 2): {3}, 4: frozenset()},
    deque([1], maxlen=3),
    [np.float32(0.1), np.uint64(2**63), np.bool_(True), np.str_("a"), np.complex64(1j)],
    [np.zeros((0, 3), "int8"), np.array(np.nan), np.arange(100.0), np.array(["a", "bc"])],
    np.fromiter([np.ones(2), [1], ()], object),
]


@pytest.mark.parametrize("value", VALUES)
@pytest.mark.parametrize("arrays", [None, {}])
def test_plain_data_comes_back_exactly(value, arrays):
    encode = Encoder(arrays)
    text = json.dumps(encode(value), allow_nan=False)
    assert repr(decode(json.loads(text), arrays)) == repr(value)
    assert not encode.lost
