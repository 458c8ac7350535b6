"""A stored class or function of brickutils is found again after its private module has moved."""

import pytest

import brickutils
from brickutils import bricks, data
from brickutils._state.names import name_of, named
from brickutils._state.values import Packer, Unpacker
from brickutils._util.state import UnsavableStateError
from brickutils.data import transformers
from brickutils.data._streams.cursor import Cursor


@pytest.mark.parametrize(
    ("definition", "stored"),
    [
        (data.ShuffledScheme, ["brickutils.data", "ShuffledScheme"]),
        (data.Dataset.reset, ["brickutils.data", "Dataset.reset"]),
        (transformers.Merge, ["brickutils.data.transformers", "Merge"]),
        (bricks.Merge, ["brickutils.bricks", "Merge"]),
        (brickutils.dedup, ["brickutils", "dedup"]),
        (Cursor, [Cursor.__module__, "Cursor"]),
        (pytest.approx, [pytest.approx.__module__, "approx"]),
    ],
)
def test_the_stored_name_is_the_public_one_where_there_is_one(definition, stored):
    assert name_of(definition) == stored
    assert named(stored) is definition


def test_a_stored_scheme_comes_back_after_a_move(monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(data.SequentialScheme, "__module__", "brickutils.data._elsewhere")
        packed = Packer({}, with_parts=True)(data.SequentialScheme(3, 2))
    assert packed["class"] == ["brickutils.data", "SequentialScheme"]
    assert list(Unpacker({})(packed).get_request_iterator()) == [[0, 1], [2]]


@pytest.mark.parametrize(
    ("stored", "definition"),
    [
        (["brickutils.data.state", "Cursor"], Cursor),
        (["brickutils.data.schemes", "ShuffledScheme"], data.ShuffledScheme),
        (["brickutils.data.transformers.sources", "Merge"], transformers.Merge),
        (["brickutils.bricks.parallel", "Merge"], bricks.Merge),
    ],
)
def test_a_name_in_a_module_that_is_gone_leads_to_the_nearest(stored, definition):
    assert named(stored) is definition


@pytest.mark.parametrize(
    "stored", [["brickutils.gone", "Merge"], ["brickutils.data", "Gone"], ["gone", "Cursor"]]
)
def test_a_doubtful_or_unknown_name_is_refused(stored):
    with pytest.raises(UnsavableStateError, match="no longer has"):
        Unpacker({})({"is": "named", "name": stored})
