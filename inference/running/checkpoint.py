"""Checkpoints of long runs: arrays in one file, replaced atomically, tied to one job."""

import hashlib
import io
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.models.checks import Array, InputError, warn
from bayesieve.models.model import Regression

type PathLike = str | os.PathLike[str]

FORMAT = 2
"""An .npz archive, then its SHA-256 digest. A zip's own checks leave out its directory."""

_DIGEST_BYTES = hashlib.sha256().digest_size


@contextmanager
def atomically(path: PathLike) -> Iterator[Path]:
    """A scratch path that replaces `path` once it has been written without an error."""
    target = Path(path)
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: the folder {target.parent} does not exist.")
    with _scratch(target) as scratch:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(target)


@contextmanager
def _scratch(target: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".writing-") as folder:
        yield Path(folder) / target.name


def _check_writable(path: Path) -> None:
    """Try a small write beside `path`, so that a bad path is found before the fit."""
    try:
        if not path.parent.is_dir():
            raise InputError(f"The folder of the checkpoint {path} does not exist.")
        if path.exists() and not path.is_file():
            raise InputError(f"The checkpoint {path} is not a file. Give the name of one.")
        with _scratch(path) as scratch:
            scratch.write_bytes(b"trial")
    except OSError as error:
        raise InputError(
            f"Cannot write the checkpoint {path}: {error.strerror}. Give another path."
        ) from None


def _parts(item: Any) -> Iterator[bytes]:
    """All that `item` holds, as bytes that are the same in any process."""
    yield type(item).__name__.encode() + b":"
    if isinstance(item, np.ndarray) and item.dtype != object:
        yield repr(item.shape).encode() + item.tobytes("F")
    elif isinstance(item, pd.DataFrame | pd.Series):
        yield from _parts((*item.axes, item.to_numpy()))
        for kind in pd.DataFrame(item).dtypes:
            if isinstance(kind, pd.CategoricalDtype):  # the order of its levels sets the coding
                yield from _parts(kind.categories)
    elif isinstance(item, np.ndarray | pd.Index):
        yield repr(item.tolist()).encode()
    elif is_dataclass(item):
        yield from _parts([getattr(item, part.name) for part in fields(item)])
    elif isinstance(item, Mapping):
        yield from _parts(list(item.items()))
    elif isinstance(item, tuple | list):
        for part in item:
            yield from _parts(part)
    elif hasattr(item, "adj"):  # a NetworkX graph
        yield from _parts(item.adj)
    else:
        yield repr(item).encode()
    yield b";"


@dataclass(eq=False)
class Checkpoint:
    """Where a run keeps its state. Without a path, it keeps nothing."""

    path: Path | None
    job: str
    warnings: list[str] = field(default_factory=list)  # for the result, if the last write failed

    @classmethod
    def of(cls, path: PathLike | None, model: Regression, *settings: object) -> Checkpoint:
        """The checkpoint of this model under whichever settings change the answer."""
        if path is None:
            return cls(None, "")
        _check_writable(Path(path))
        digest = hashlib.sha256()
        for part in _parts((FORMAT, model.family, model.arguments(), settings)):
            digest.update(part)
        return cls(Path(path), digest.hexdigest())

    def read(self) -> dict[str, Array] | None:
        """What was last written, or None at the start. Any other file is refused, and kept."""
        if self.path is None or not self.path.exists():
            return None
        remedy = "Give another path, or delete the file to start again."
        try:
            content = self.path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}. {remedy}") from None
        archive, digest = content[:-_DIGEST_BYTES], content[-_DIGEST_BYTES:]
        if hashlib.sha256(archive).digest() != digest:
            raise InputError(
                f"{self.path} is damaged, or is not a checkpoint of this release. {remedy}"
            )
        with np.load(io.BytesIO(archive)) as file:
            arrays = dict(file)
        if str(arrays.pop("job")) != self.job:
            raise InputError(
                f"{self.path} is not a checkpoint of this data, model, seed and settings. {remedy}"
            )
        return arrays

    def write(self, arrays: Mapping[str, Array]) -> None:
        """Replace the checkpoint. If that fails, the old one stays and the run goes on."""
        if self.path is None:
            return
        try:
            with atomically(self.path) as scratch, scratch.open("w+b") as file:
                np.savez(file, job=self.job, allow_pickle=False, **arrays)
                file.seek(0)
                file.write(hashlib.file_digest(file, "sha256").digest())
        except (OSError, InputError) as error:
            if not self.warnings:
                cause = error.strerror if isinstance(error, OSError) else "its folder is gone"
                self.warnings = [
                    f"The checkpoint {self.path} could not be written: {cause}. The result is "
                    "not affected, but a restart would repeat work. Save the result elsewhere."
                ]
                warn(self.warnings)  # now, while the user can still make room
        else:
            self.warnings = []
