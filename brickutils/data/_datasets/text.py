"""Text files as sequences of token numbers."""

import codecs
import gzip
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO

from brickutils._util.files import PathLike
from brickutils.data._datasets.base import IN_ORDER, Dataset
from brickutils.data._streams.cursor import Cursor
from brickutils.data._streams.protocol import Request


class TextFile(Dataset):
    """Gives ``features``: for each line of ``files``, the list of its tokens' numbers.

    Args:
        files: One path or several, which are read in turn. One that ends in ``.gz`` is
            decompressed.
        dictionary: Maps each token to its number. It must have the three special tokens that
            follow.
        bos_token: The token that is put before each line, or ``None`` for none.
        eos_token: The token that is put after each line, or ``None`` for none.
        unk_token: Stands for what the dictionary lacks. With ``None`` that is a ``KeyError``.
        level: ``"word"`` splits at whitespace; ``"character"`` strips the line and splits it up.
        preprocess: A function from a line's text to the text to split, such as ``str.lower``.
        encoding: That of the files. ``None`` means UTF-8, on every system.
    """

    provides_sources = ("features",)
    example_iteration_scheme = None

    def __init__(
        self,
        files: Iterable[PathLike] | PathLike,
        dictionary: Mapping[str, int],
        bos_token: str | None = "<S>",
        eos_token: str | None = "</S>",
        unk_token: str | None = "<UNK>",
        level: str = "word",
        preprocess: Callable[[str], str] | None = None,
        encoding: str | None = None,
    ) -> None:
        paths = [files] if isinstance(files, str | os.PathLike) else files
        self.files = [os.path.abspath(os.path.expanduser(path)) for path in paths]
        if missing := [path for path in self.files if not os.path.exists(path)]:
            raise FileNotFoundError(f"TextFile cannot find {', '.join(missing)}. Check the paths.")
        special = {"bos_token": bos_token, "eos_token": eos_token, "unk_token": unk_token}
        for name, token in special.items():
            if token is not None and token not in dictionary:
                raise ValueError(f"The dictionary lacks {token!r}. Add it, or pass {name}=None.")
        if level not in ("word", "character"):
            raise ValueError(f"level must be 'word' or 'character'; got {level!r}.")
        self.dictionary = dictionary
        self.bos_token, self.eos_token, self.unk_token = bos_token, eos_token, unk_token
        self.level = level
        self.preprocess = preprocess
        self.encoding = codecs.lookup(encoding or "utf-8").name
        super().__init__()

    def open(self) -> Cursor[str]:
        return Cursor(_Lines(self.files, self.encoding))

    def close(self, state: object) -> None:
        if isinstance(state, Cursor):
            state.close()

    def get_data(
        self, state: Iterator[str] | None = None, request: Request = None
    ) -> tuple[list[int]]:
        if state is None or request is not None:
            raise ValueError(f"A TextFile {IN_ORDER}")
        line = next(state)
        if self.preprocess is not None:
            line = self.preprocess(line)
        inner = line.split() if self.level == "word" else line.strip()
        tokens = [token for token in (self.bos_token, *inner, self.eos_token) if token is not None]
        if self.unk_token is not None:
            unknown = self.dictionary[self.unk_token]
            return ([self.dictionary.get(token, unknown) for token in tokens],)
        try:
            return ([self.dictionary[token] for token in tokens],)
        except KeyError as error:
            raise KeyError(
                f"The dictionary lacks {error}, from the line {line.strip()[:60]!r} of "
                f"{' or '.join(self.files)}. Add it, or pass an unk_token."
            ) from None


@dataclass
class _Lines:
    files: list[str]
    encoding: str

    def __iter__(self) -> Iterator[str]:
        for path in self.files:
            opener: Callable[..., IO[str]] = gzip.open if path.lower().endswith(".gz") else open
            try:
                with opener(path, "rt", encoding=self.encoding) as file:
                    # A byte-order mark is no text, and a file of nothing else has no line.
                    yield from filter(None, (line.removeprefix("\ufeff") for line in file))
            except UnicodeError as error:
                raise ValueError(
                    f"{path} is not {self.encoding} text ({error}). "
                    "Give TextFile the file's encoding, such as encoding='cp1252' or 'utf-16'."
                ) from error
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise ValueError(
                    f"{path} is not a whole gzip file ({error}). "
                    "Copy it again, or if it is plain text, drop .gz from its name."
                ) from error
