"""A progress bar, in a terminal or a notebook."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_REFRESH_SECONDS = 0.2


@contextmanager
def progress(show: bool) -> Iterator[Callable[[str, float], None]]:
    """A function that shows a description and the share of the work that is done."""
    if not show:
        yield lambda description, share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    console = Console(stderr=True)
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("", total=1.0)
    if not console.is_jupyter:
        with bar:
            yield lambda text, share: bar.update(task, description=text, completed=share)
        return

    # Rich's own live display needs ipywidgets in a notebook, and warns at each refresh without.
    from IPython.display import display

    place, due = display({"text/plain": ""}, raw=True, display_id=True), 0.0

    def update(text: str, share: float) -> None:
        nonlocal due
        if time.monotonic() > due:
            bar.update(task, description=text, completed=share)
            place.update(bar)
            due = time.monotonic() + _REFRESH_SECONDS

    try:
        yield update
    finally:
        place.update({"text/plain": ""}, raw=True)
