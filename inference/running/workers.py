"""One way to spread tasks, over local cores or a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Protocol

from threadpoolctl import ThreadpoolController

from bayesieve.models.checks import whole_number

_libraries = cache(ThreadpoolController)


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
        with _libraries().limit(limits=1, user_api="blas"):
            yield lambda function, tasks: (function(shared, task) for task in tasks)
    else:
        from joblib import Parallel, delayed

        pool = Parallel(cores, backend="threading" if threads else "loky", return_as="generator")
        with _libraries().limit(limits=1, user_api="blas"), pool:
            yield lambda function, tasks: pool(delayed(function)(shared, task) for task in tasks)
