"""A user's file as bytes or as lines of text, within the size limits."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from typing import Any

from bayesieve.models.checks import InputError

type Row = tuple[int, list[str]]
"""A line number, and the cells on that line."""

MAX_BYTES = 10**10
"""The largest text file, once unpacked."""
MAX_WORKBOOK_BYTES = 2 * 10**9
MAX_LINES = 20_000_000
MAX_LINE = 2**25
"""A line of up to this many characters is always taken."""


def kind(path: Path) -> str:
    """The file's extension, beneath any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The file's bytes, unpacked if its name ends in `.gz`."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            yield file
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None


def check_limit(path: Path, amount: int, limit: int, unit: str) -> None:
    """Refuse a file that holds more than `limit` of something."""
    if amount > limit:
        raise InputError(f"{path} is above the limit of {limit:,} {unit}. Filter it first.")


@dataclass(frozen=True)
class TextFile:
    """A text file, and how to decode it."""

    path: Path
    encoding: str
    errors: str = "strict"

    def measure(self) -> int:
        """The number of lines. A file past a limit is refused, and nothing of it is kept."""
        size = count = 0
        with self._decoded() as text:
            check_limit(self.path, self.path.stat().st_size, MAX_BYTES, "bytes")
            while line := text.readline(MAX_LINE + 2):
                if "\0" in line:
                    raise self._not_text()
                size, count = size + len(line), count + 1
                if size > MAX_BYTES or count > MAX_LINES or len(line) > MAX_LINE + 1:
                    break
        check_limit(self.path, size, MAX_BYTES, "bytes")
        check_limit(self.path, count, MAX_LINES, "lines")
        check_limit(self.path, len(line.rstrip("\n")), MAX_LINE, "characters a line")
        return count

    def lines(self) -> Iterator[str]:
        """The lines of a file that `measure` has passed, without any byte-order mark."""
        with self._decoded() as text:
            yield text.readline().removeprefix("\ufeff")
            yield from text

    @contextmanager
    def _decoded(self) -> Iterator[TextIOWrapper]:
        with opened(self.path) as file:
            try:
                text = TextIOWrapper(file, self.encoding, self.errors)
            except LookupError:
                raise InputError(
                    f"There is no encoding {self.encoding!r}. Try 'cp1252' or 'utf-16'."
                ) from None
            try:
                with text:
                    yield text
            except UnicodeError:
                raise self._not_text() from None

    def _not_text(self) -> InputError:
        return InputError(
            f"{self.path} is not {self.encoding.upper()} text. Name its encoding: Excel on Windows "
            "saves 'CSV' with encoding='cp1252' in western Europe and the Americas, and 'Unicode "
            "Text' with encoding='utf-16'. If it is not text, give it the extension of its format: "
            ".gz, .xlsx, .parquet or .h5ad."
        )
