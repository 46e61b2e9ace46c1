"""A file for HDF5 to write to, which crashes the interpreter if it sees a write fail."""

import io
from collections.abc import Buffer, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


class _GuardedFile(io.RawIOBase):
    """Writes go to the disk. After one fails they go to memory, so that the writer can finish."""

    def __init__(self, disk: io.FileIO) -> None:
        self._file: io.FileIO | io.BytesIO = disk
        self.failure: OSError | None = None

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Buffer) -> int:
        return self._file.readinto(buffer) or 0

    def write(self, buffer: Buffer) -> int:
        rest = whole = memoryview(buffer).cast("B")
        while rest:  # a disk that is nearly full takes a part
            try:
                rest = rest[self._file.write(rest) :]
            except OSError as error:
                self._go_on_in_memory(error)
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return self._file.truncate(size)
        except OSError as error:
            self._go_on_in_memory(error)
            return self._file.truncate(size)

    def _go_on_in_memory(self, error: OSError) -> None:
        position = self._file.tell()
        self._file.seek(0)
        self._file = io.BytesIO(self._file.read())  # HDF5 reads back what it wrote
        self._file.seek(position)
        self.failure = error.with_traceback(None)


def write_guarded(path: Path, write: Callable[[io.RawIOBase], object]) -> None:
    """Let `write` fill a new file. A failed write is raised only once it has finished."""
    # Ctrl-C is raised in the main thread alone. Inside a write, HDF5 would take it for a failure.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(_write, path, write).result()


def _write(path: Path, write: Callable[[io.RawIOBase], object]) -> None:
    with io.FileIO(path, "w+") as disk:
        write(file := _GuardedFile(disk))
    if file.failure is not None:
        raise file.failure
