"""One way to spread tasks, over local cores or a Dask cluster."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, Protocol

from threadpoolctl import ThreadpoolController

from bayesieve.models.checks import whole_number

_libraries = cache(ThreadpoolController)


class _OneBlasThread:
    """Limits BLAS in the whole process, until the last thread that asked for it has left."""

    def __init__(self) -> None:
        self._lock, self._limit, self._users = threading.Lock(), ExitStack(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()


one_blas_thread = _OneBlasThread()


class Map[Shared](Protocol):
    """Yields `function(shared, task)` for each task, in the order of the tasks."""

    def __call__[Task, Result](
        self, function: Callable[[Shared, Task], Result], tasks: Iterable[Task], /
    ) -> Iterator[Result]: ...


def core_count(cores: int | None) -> int:
    """`cores`, checked; None means all that this process may use."""
    if cores is not None:
        return whole_number("cores", cores, 1)
    import joblib

    return int(joblib.cpu_count())


def _same[Shared](shared: Shared) -> Shared:
    return shared


@contextmanager
def workers[Shared](
    shared: Shared, cores: int, client: Any = None, threads: bool = False
) -> Iterator[Map[Shared]]:
    """A map over tasks that all read `shared`.

    With a Dask `client`, each worker receives `shared` once. Otherwise the tasks run on `cores`
    processes, or on threads, which share memory but suit only code that releases the GIL.
    """
    if client is not None:
        # As a task rather than scattered data, the scheduler can restore it after a worker dies.
        remote = client.submit(_same, shared, pure=False)

        def on_cluster(function: Any, tasks: Iterable[Any]) -> Iterator[Any]:
            futures = [client.submit(function, remote, task, pure=False) for task in tasks][::-1]
            while futures:
                yield futures.pop().result()

        yield on_cluster
    elif cores == 1:
        with one_blas_thread:
            yield lambda function, tasks: (function(shared, task) for task in tasks)
    else:
        from joblib import Parallel, delayed

        pool = Parallel(cores, backend="threading" if threads else "loky", return_as="generator")
        with one_blas_thread, pool:
            yield lambda function, tasks: pool(delayed(function)(shared, task) for task in tasks)
