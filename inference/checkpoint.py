"""Checkpoints of long runs: arrays in one file, replaced atomically, tied to one job."""

import hashlib
import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path

import numpy as np

from bayesieve.models.base import Regression
from bayesieve.models.checks import Array, InputError

type PathLike = str | os.PathLike[str]

FORMAT = 1


@contextmanager
def atomically(path: PathLike) -> Iterator[Path]:
    """A scratch path that replaces `path` once it has been written without an error."""
    target = Path(path)
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: the folder {target.parent} does not exist.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".writing-") as folder:
        scratch = Path(folder) / target.name
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(target)


def _parts(item: object) -> Iterator[bytes]:
    if isinstance(item, np.ndarray):
        yield repr(item.shape).encode() + item.tobytes("F")
    elif is_dataclass(item):
        yield from _parts(tuple(getattr(item, field.name) for field in fields(item)))
    elif isinstance(item, tuple):
        for part in item:
            yield from _parts(part)
    else:
        yield repr(item).encode() + b";"


@dataclass(frozen=True)
class Checkpoint:
    """Where a run keeps its state. Without a path, it keeps nothing."""

    path: Path | None
    job: str

    @classmethod
    def of(cls, path: PathLike | None, model: Regression, *settings: object) -> "Checkpoint":
        """The checkpoint of this model under whichever settings change the answer."""
        if path is None:
            return cls(None, "")
        if not Path(path).parent.is_dir():
            raise InputError(f"The folder of the checkpoint {path} does not exist.")
        plain = [v for v in model.arguments().values() if isinstance(v, bool | float | str)]
        rows = model.training
        data = rows.X, rows.W, rows.factors, model.response, model.subset_prior, model.scores
        digest = hashlib.sha256()
        for part in _parts((FORMAT, type(model).__name__, *data, model.g, *plain, *settings)):
            digest.update(part)
        return cls(Path(path), digest.hexdigest())

    def read(self) -> dict[str, Array] | None:
        """What was last written, or None at the start. Any other file is refused, and kept."""
        if self.path is None or not self.path.exists():
            return None
        try:
            with self.path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
                arrays = dict(file)
        except (zipfile.BadZipFile, ValueError):
            arrays = {}
        if str(arrays.pop("job", "")) != self.job:
            raise InputError(
                f"{self.path} is not a checkpoint of this data, model, seed and settings. "
                "Give another path, or delete the file to start again."
            )
        return arrays

    def write(self, arrays: Mapping[str, Array]) -> None:
        """Replace the checkpoint."""
        if self.path is not None:
            with atomically(self.path) as scratch, scratch.open("wb") as file:
                np.savez(file, job=self.job, allow_pickle=False, **arrays)
