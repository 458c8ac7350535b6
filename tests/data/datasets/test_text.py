import gzip

import pytest

from brickutils.data import TextFile

WORDS = {"<UNK>": 0, "<S>": 1, "</S>": 2, "the": 3, "café": 4}
TEXT = "the café\n\nThe door\n"
EXPECTED = [[1, 3, 4, 2], [1, 2], [1, 0, 0, 2]]


def lines(*args, **kwargs):
    return [ids for (ids,) in TextFile(*args, **kwargs).get_example_stream().get_epoch_iterator()]


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("clean", TEXT.encode(), None),
        ("unended", TEXT.rstrip().encode(), None),
        ("windows", TEXT.replace("\n", "\r\n").encode("utf-8-sig"), None),
        ("marked", TEXT.encode("utf-8-sig"), "utf-8"),
        ("mac", TEXT.replace("\n", "\r").encode(), None),
        ("packed.gz", gzip.compress(TEXT.replace("\n", "\r\n").encode("utf-8-sig")), None),
        ("wide", TEXT.encode("utf-16"), "utf-16"),
        ("legacy", TEXT.encode("cp1252"), "cp1252"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_spelling_reads_like_a_clean_file(tmp_path, name, content, encoding):
    (tmp_path / name).write_bytes(content)
    assert lines([tmp_path / name] * 2, WORDS, encoding=encoding) == EXPECTED * 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("legacy", TEXT.encode("cp1252"), "encoding="),
        ("wide", TEXT.encode("utf-16"), "encoding="),
        ("cut.gz", gzip.compress(TEXT.encode())[:-9], "whole gzip"),
        ("plain.gz", TEXT.encode(), "whole gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_bytes_name_the_file(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name} is not .*{message}"):
        lines([tmp_path / name], WORDS)


def test_characters_preprocessing_and_misuse(tmp_path):
    path = tmp_path / "text"
    with pytest.raises(FileNotFoundError, match="text"):
        TextFile(path, WORDS)
    path.write_text(" A b\n")
    letters = {"a": 5, " ": 6, "b": 7}
    assert lines(path, letters, None, None, None, "character", str.lower) == [[5, 6, 7]]
    with pytest.raises(KeyError, match=r"'A'.*text.*unk_token"):
        lines(path, letters, None, None, None)
    with pytest.raises(ValueError, match="bos_token=None"):
        TextFile(path, letters)
    with pytest.raises(ValueError, match="level"):
        TextFile(path, WORDS, level="letter")
