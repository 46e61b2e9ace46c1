"""Running tasks in a fixed order, with progress and a checkpoint."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from bayesieve.inference.running.checkpoint import Checkpoint
from bayesieve.inference.running.progress import progress
from bayesieve.inference.running.workers import workers
from bayesieve.models.checks import Array

SAVE_EVERY, SHOW_AFTER = 10.0, 0.5
"""Seconds between checkpoints, and before a run counts as long enough for a progress bar."""

_NOWHERE = Checkpoint(None, "")

type Arrays = dict[str, Array]


@dataclass
class Runner:
    """Where tasks run, and the state that their results have built so far.

    Results are folded in the order of the tasks, so neither the number of workers nor a
    restart changes a bit of the state. `state` is only ever replaced whole.
    """

    cores: int
    client: Any
    progressbar: bool
    checkpoint: Checkpoint = _NOWHERE
    state: Arrays = field(default_factory=dict)

    @contextmanager
    def resumed(self) -> Iterator[None]:
        """Start from the checkpoint, and write it however the run ends, Ctrl-C included."""
        self.state = self.checkpoint.read() or {}
        try:
            yield
        finally:
            if self.state:
                self.checkpoint.write(self.state)

    def fold[Shared, Task, Result](
        self,
        description: str,
        function: Callable[[Shared, Task], Result],
        shared: Shared,
        tasks: list[Task],
        update: Callable[[Arrays, Task, Result], Arrays],
    ) -> None:
        """Pass the result of each task through `update`, which gives the next state."""
        started = saved = time.monotonic()
        cores = self.cores if len(tasks) > 1 else 1
        show = None
        with workers(shared, cores, self.client) as run, ExitStack() as stack:
            for done, result in enumerate(run(function, tasks)):
                self.state = update(self.state, tasks[done], result)
                if time.monotonic() > saved + SAVE_EVERY:
                    self.checkpoint.write(self.state)
                    saved = time.monotonic()
                if show is None and time.monotonic() > started + SHOW_AFTER:
                    show = stack.enter_context(progress(self.progressbar))
                if show is not None:
                    show(description, (done + 1) / len(tasks))
