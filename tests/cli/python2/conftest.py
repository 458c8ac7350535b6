from pathlib import Path
from types import SimpleNamespace

import pytest

from brickutils._cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capfdbinary):
    """Write files into the working directory, and call `brickutils run` there."""
    monkeypatch.chdir(tmp_path)

    def call(files, *words):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        status = main(["run", *(words or [next(iter(files))])])
        raw, errors = capfdbinary.readouterr()
        out, err = (x.decode(errors="replace") for x in (raw, errors))
        return SimpleNamespace(status=status, raw=raw, out=out, err=err)

    return call
