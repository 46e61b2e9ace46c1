"""How long a run goes on: until its precision, its length, its time limit or Ctrl-C."""

import time
from collections.abc import Callable, Iterator

from bayesieve.inference.running.checkpoint import Checkpoint
from bayesieve.inference.running.workers import Map
from bayesieve.inference.sampling import conditional
from bayesieve.inference.sampling.deadline import Deadline, OutOfTime
from bayesieve.inference.sampling.diagnostics import MOST_R_HAT
from bayesieve.inference.sampling.result import Stop
from bayesieve.inference.sampling.run import FEWEST_DRAWS, Problem, Run
from bayesieve.inference.sampling.target import terms_of

_FIRST_CHECK, _FIRST_COUNTED_CHECK = conditional.FIRST_STRETCH, 1000
"""Draws per chain. Intervals and credible sets need the first. Where the probabilities are counts,
a rare event has too often not shown itself before the second."""

_CHECKS_PER_DOUBLING = 2
"""More would stop sooner, but cost more, and stop more often on a lucky estimate of the error."""

_RETUNED_FROM = 1.03
"""With this R-hat at the first check, the draws so far serve better as tuning for all chains."""

_THIN_FROM, _MOST_KEPT = 4000, 128_000
"""Draws per chain from which a run is halved: if neighbouring draws are alike, and in any case."""

_FIRST_SEGMENT, _SEGMENT_GROWTH, _SEGMENT_SECONDS = 1, 8, 0.5
"""Segments grow until they take this long, which is how soon Ctrl-C and the limit are seen."""

_CHECKPOINT_SECONDS = 5.0
"""The most work that a crash loses."""

_LONGEST_FORECAST = 1e6
"""For the progress bar: an infinite R-hat counts as this many times the draws so far."""


def stages_of(
    run: Run,
    problem: Problem,
    map_tasks: Map[Problem],
    show: Callable[[str, float], None],
    draws: int | None,
    precision: float | None,
) -> Iterator[Run]:
    """The run as it is, and after each segment, until it is done.

    The clock sets the segments' length, which changes no draw. Checks and thinning come at fixed
    counts, so that a seed fixes where the run ends.
    """
    count = _FIRST_SEGMENT
    first = _FIRST_CHECK if conditional.pays(problem.under(run.weighting)) else _FIRST_COUNTED_CHECK
    needed, note = draws or first, ""  # for the progress bar
    yield run
    while not (draws and run.kept >= draws):
        if precision and run.kept and run.kept == _next_check(run.kept - 1, first):
            subsets, found = terms_of(problem.target).held(run.subsets()), run.diagnosed(problem)
            is_first = run.kept == first and run.tracks[0].chain.tune == problem.settings.tune
            if is_first and found.largest_r_hat > _RETUNED_FROM:
                run = run.retuned(problem)
                continue
            if found.meets(precision):
                found = found.with_rivals(subsets, run.searched(problem).for_diagnosis())
            if found.meets(precision):
                return
            mcse, r_hat = found.largest_mcse, found.largest_r_hat
            shortfall = max((mcse / precision) ** 2, (r_hat - 1) / (MOST_R_HAT - 1))
            needed = int(run.kept * run.thin * min(shortfall, _LONGEST_FORECAST))
            note = f": error {mcse:.3f}, R-hat {r_hat:.3f}"
            # Thinning bounds memory, and loses little where neighbouring draws are alike.
            alike = mcse**2 * len(subsets) * run.kept > 1
            if run.kept >= (_THIN_FROM if alike else _MOST_KEPT):
                run = run.sliced(slice(1, None, 2))
        if run.untuned:
            show("Tuning", 1 - run.untuned / run.tracks[0].chain.tune)
        else:
            show(f"Sampling{note}", min(0.99, run.kept * run.thin / needed))
        goal = draws or _next_check(run.kept, first)
        length = min(count, run.untuned or goal - run.kept)
        ends_tuning = length == run.untuned
        began = time.monotonic()
        run = run.extended(map_tasks, length)
        pace = length / max(time.monotonic() - began, 1e-3)
        count = max(1, min(_SEGMENT_GROWTH * count, int(pace * _SEGMENT_SECONDS)))
        # A run of a set length has the draws of `pm.sample`, whose chains cannot confer.
        if ends_tuning and precision:
            run = run.pooled(problem)
        yield run


def _next_check(kept: int, first: int) -> int:
    """The next count above `kept`, of a series such as 1000, 1500, 2000, 3000, 4000, 6000, ..."""
    check, step = first, first // _CHECKS_PER_DOUBLING
    while check <= kept:
        check += step
        if check == 2 * _CHECKS_PER_DOUBLING * step:
            step *= 2
    return check


def supervise(
    stages: Iterator[Run], store: Checkpoint, deadline: Deadline
) -> tuple[Run, Stop | None]:
    """Follow the stages, keeping the checkpoint. Returns the last run, and what cut it short.

    Past the deadline it goes on only for want of any draws, until the stages raise `OutOfTime`.
    """
    run, written = next(stages), time.monotonic()
    stopped: Stop | None = None
    try:
        for run in stages:
            if deadline.left < 0 and run.salvaged().with_tuning_draws().kept >= FEWEST_DRAWS:
                stopped = "time_limit"
                break
            if store.path and time.monotonic() - written > _CHECKPOINT_SECONDS:
                store.write(run.to_arrays())
                written = time.monotonic()
    except OutOfTime:
        stopped = "time_limit"
    except KeyboardInterrupt:
        if run.salvaged().kept < FEWEST_DRAWS:
            raise
        stopped = "interrupt"
    finally:
        if store.path:
            store.write(run.to_arrays())
    return run.salvaged() if stopped else run, stopped
