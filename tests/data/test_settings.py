import os

import pytest

from brickutils.data._settings import find_in_data_path


def test_the_first_folder_with_the_file_wins(tmp_path, monkeypatch):
    folders = [tmp_path / name for name in "abc"]
    for folder in folders[1:]:
        folder.mkdir()
        (folder / "set").touch()
    monkeypatch.setenv("FUEL_DATA_PATH", os.pathsep.join(map(str, folders)))
    assert find_in_data_path("set") == str(folders[1] / "set")
    with pytest.raises(FileNotFoundError, match="FUEL_DATA_PATH") as caught:
        find_in_data_path("other")
    assert all(str(folder) in str(caught.value) for folder in folders)
