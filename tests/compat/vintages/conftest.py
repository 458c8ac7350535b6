import os
from unittest import mock

import pytest

import brickutils.compat

brickutils.compat.install()


@pytest.fixture(autouse=True)
def own_environment():
    """The date is kept in the environment."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture
def undated(tmp_path, monkeypatch):
    """As under `run`, in a project that says nothing of its date."""
    found = f'["{tmp_path}", "0001-01-01", "9999-12-31", "it has no git history"]'
    monkeypatch.setenv("BRICKUTILS_PROJECT", str(tmp_path))
    monkeypatch.setenv("BRICKUTILS_PROJECT_DATE", found)


@pytest.fixture
def lines(capsys):
    return lambda: capsys.readouterr().err.splitlines()
