import pytest


@pytest.fixture(autouse=True)
def refusing_mismatches(monkeypatch):
    """Whether or not another test has imported fuel."""
    monkeypatch.setattr("brickutils.data.mismatches.tolerated", False)
