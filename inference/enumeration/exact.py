"""`bs.exact`: the posterior over subsets by visiting every one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesieve.inference.enumeration.integrals import integrate
from bayesieve.inference.enumeration.layout import Layout
from bayesieve.inference.enumeration.limits import checked_count, closed_form
from bayesieve.inference.enumeration.result import ExactPosterior, ExactRun
from bayesieve.inference.enumeration.runner import Arrays, Runner
from bayesieve.inference.enumeration.shards import Enumeration, run_shards
from bayesieve.inference.enumeration.strength import learn
from bayesieve.inference.enumeration.tally import Tally, together
from bayesieve.inference.running.checkpoint import Checkpoint, PathLike
from bayesieve.inference.running.workers import core_count
from bayesieve.models.checks import Floats, positive_number, warn, whole_number
from bayesieve.models.model import Regression, require_model

_SLIGHT_GAIN, _LARGE_SHIFT = 1.0, 0.3
"""Knowledge gets a warning if it gains less log evidence, yet moves a probability further."""


def exact(
    model: Regression,
    cores: int | None = 1,
    progressbar: bool = True,
    checkpoint: PathLike | None = None,
    client: Any = None,
    *,
    precision: float = 2e-4,
    random_seed: int = 0,
) -> ExactPosterior:
    """Enumerate every subset that the prior allows.

    The result is the same, bit for bit, on any number of cores and after a restart.

    Parameters
    ----------
    model
        A `Model`. One with too many subsets is refused at once.
    cores
        How many processes to use; None for all cores.
    progressbar
        Whether a long run shows its progress.
    checkpoint
        A file that keeps the state of the run. Call again with it to resume. If it cannot be
        written on the way, the run goes on, with a warning.
    client
        A Dask client, whose workers take the place of `cores`.
    precision
        Outside the Gaussian family, where there is no closed form: the largest standard error to
        allow in any inclusion probability and in the log evidence.
    random_seed
        For those integrals, and for the draws in `idata`.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> post = bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"]))
    >>> post.description
    'Exact enumeration of 1,024 subsets.'
    """
    require_model(model)
    seed = whole_number("random_seed", random_seed, 0)
    precision = positive_number("precision", precision)
    count = checked_count(model)
    layout = Layout()
    store = Checkpoint.of(checkpoint, model, "exact", precision, seed, layout)
    runner = Runner(core_count(cores), client, progressbar, store)
    integrals = None
    with runner.resumed():
        if closed_form(model):
            tallies, ledger = _stream(runner, Enumeration.of(model, layout, None))
        else:
            integrals = integrate(runner, model, layout, precision, seed)
            enumeration = Enumeration.of(model, layout, integrals.log_evidence)
            tallies, ledger = run_shards(enumeration, range(enumeration.shards))
    sources, average = learn(tallies, model)
    post = ExactPosterior(
        model=model,
        warnings=(),
        sources=sources,
        average=average,
        run=ExactRun(count, seed, runner.cores, bool(progressbar), layout),
        tallies=tuple(tallies),
        ledger=ledger,
        integrals=integrals,
    )
    notes = _fragile_choice(post)
    warn(notes)
    return replace(post, warnings=(*model.warnings, *notes, *store.warnings))._reviewed()


def _fragile_choice(post: ExactPosterior) -> list[str]:
    """Empirical Bayes commits to the best strength, however little better than none it is."""
    if post.average is not None or all(score.is_fixed for score in post.model.scores):
        return []
    base = post.with_strength(None)
    gain = post.log_evidence - base.log_evidence
    shift = (post.pip - base.pip).abs()
    if not (0 <= gain < _SLIGHT_GAIN and shift.max() > _LARGE_SHIFT):
        return []
    at = int(shift.argmax())
    return [
        f"The knowledge gains only {gain:.2f} in log evidence, yet it moves {shift.index[at]!r} "
        f"from {base.pip.iloc[at]:.2f} to {post.pip.iloc[at]:.2f}. Compare with_strength(None)."
    ]


def _stream(runner: Runner, enumeration: Enumeration) -> tuple[list[Tally], Floats]:
    tasks = enumeration.tasks(list(range(int(runner.state.get("done", 0)), enumeration.shards)))
    runner.fold("Enumerating", run_shards, enumeration, tasks, _added)
    sources = range(len(enumeration.scorers) or 1)
    return [Tally.read(runner.state, source) for source in sources], runner.state["ledger"]


def _added(state: Arrays, shards: Sequence[int], found: tuple[list[Tally], Floats]) -> Arrays:
    tallies, ledger = found
    if state:
        tallies = together([Tally.read(state, i) for i in range(len(tallies))], tallies)
        ledger = np.vstack([state["ledger"], ledger])
    arrays = {
        name: part for i, tally in enumerate(tallies) for name, part in tally.arrays(i).items()
    }
    return arrays | {"ledger": ledger, "done": np.array(shards[-1] + 1)}
