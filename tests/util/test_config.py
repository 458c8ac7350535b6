import pytest

from brickutils import config
from brickutils._util.config import Configuration, ConfigurationError


@pytest.fixture
def settings():
    made = Configuration()
    made.add_config("size", int, 1, "BRICKUTILS_TEST_SIZE")
    made.add_config("needed", str)
    return made


def test_assignment_beats_environment_beats_file_beats_default(settings, monkeypatch, tmp_path):
    seen = [settings.size]
    (tmp_path / "rc").write_text("size: 2")
    monkeypatch.setenv("BLOCKS_CONFIG", str(tmp_path / "rc"))
    settings.load_yaml()
    seen.append(settings.size)
    monkeypatch.setenv("BRICKUTILS_TEST_SIZE", "3")
    seen.append(settings.size)
    settings.size = "4"
    seen.append(settings.size)
    del settings.size
    assert [*seen, settings.size] == [1, 2, 3, 4, 3]


def test_unknown_and_unset_settings(settings):
    assert not hasattr(settings, "sise")
    with pytest.raises(ConfigurationError, match=r"'sise'.*size, needed"):
        settings.sise = 2
    with pytest.raises(ConfigurationError, match="'needed' has no value"):
        _ = settings.needed


@pytest.mark.parametrize(
    ("text", "message"),
    [("sise: 2", "unknown"), ("size: big", "'big'"), ("[1]", "lines"), ("a: [", "not valid YAML")],
)
def test_a_bad_file_is_named(settings, tmp_path, text, message):
    (path := tmp_path / "settings.yaml").write_text(text)
    with pytest.raises(ConfigurationError, match=rf"settings\.yaml.*{message}"):
        settings.load_yaml(path)


def test_a_bad_backend_names_its_origin_and_the_choices(monkeypatch):
    with pytest.raises(ConfigurationError, match=r"config\.backend.*numba, numpy"):
        config.backend = "cuda"
    monkeypatch.setenv("BRICKUTILS_BACKEND", "cuda")
    with pytest.raises(ConfigurationError, match="BRICKUTILS_BACKEND cannot be 'cuda'"):
        _ = config.backend
    monkeypatch.delenv("BRICKUTILS_BACKEND")
    assert config.backend == "numba"
