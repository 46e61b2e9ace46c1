"""`bs.exact`: the posterior over subsets by visiting every one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesieve.inference.checkpoint import Checkpoint, PathLike
from bayesieve.inference.enumeration.integrals import integrate
from bayesieve.inference.enumeration.job import Job, checked_count, closed_form, run_shards
from bayesieve.inference.enumeration.result import ExactPosterior
from bayesieve.inference.enumeration.runs import Run, State
from bayesieve.inference.enumeration.strength import empirical_bayes
from bayesieve.inference.enumeration.tally import Tally, together
from bayesieve.inference.workers import core_count
from bayesieve.models.base import Regression
from bayesieve.models.checks import Floats, InputError, positive_number, warn, whole_number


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
        A `Linear` or `ProbitMixed` model. One with too many subsets is refused at once.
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
        For the probit model, which has no closed form: the largest standard error to allow in
        any inclusion probability and in the log evidence.
    random_seed
        For the probit model's integrals, and for the draws in `idata`.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> post = bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"]))
    >>> post.description
    'Exact enumeration of 1,024 subsets.'
    """
    if not isinstance(model, Regression):
        raise InputError(
            f"model must be a bs.Linear or bs.ProbitMixed, not {type(model).__name__}."
        )
    settings = positive_number("precision", precision), whole_number("random_seed", random_seed, 0)
    count = checked_count(model)
    kept = Checkpoint.of(checkpoint, model, "exact", *settings)
    run = Run(core_count(cores), client, progressbar, kept)
    with run.resumed():
        if closed_form(model):
            arrays = _stream(run, Job.of(model, {}))
        else:
            arrays = integrate(run, model, *settings)
            job = Job.of(model, arrays)
            arrays |= _added({}, range(job.shards), run_shards(job, range(job.shards)))
    tallies = [Tally.read(arrays, source) for source in range(len(model.scores) or 1)]
    knowledge = empirical_bayes(tallies, model.scores)[1]
    info = {"subsets": count, "knowledge": knowledge, "fitted": True, "random_seed": settings[1]}
    info |= {"cores": run.cores, "progressbar": bool(progressbar)}
    warn(notes := _fragile_choice(ExactPosterior(model, arrays, info, ())))
    return ExactPosterior(model, arrays, info, (*model.warnings, *notes, *kept.warnings))


def _fragile_choice(post: ExactPosterior) -> list[str]:
    """Empirical Bayes commits to the best strength, however little better than none it is."""
    if all(low == high for low, high in (score.bounds for score in post.model.scores)):
        return []
    base = post.with_strength(None)
    gain, shift = post.log_evidence - base.log_evidence, (post.pip - base.pip).abs()
    if not (0 <= gain < 1 and shift.max() > 0.3):
        return []
    at = int(shift.argmax())
    return [
        f"The knowledge gains only {gain:.2f} in log evidence, yet it moves {shift.index[at]!r} "
        f"from {base.pip.iloc[at]:.2f} to {post.pip.iloc[at]:.2f}. Compare with_strength(None)."
    ]


def _stream(run: Run, job: Job) -> State:
    tasks = job.tasks(list(range(int(run.state.get("done", 0)), job.shards)))
    run.fold("Enumerating", run_shards, job, tasks, _added)
    return run.state


def _added(state: State, shards: Sequence[int], found: tuple[list[Tally], Floats]) -> State:
    tallies, ledger = found
    if state:
        tallies = together([Tally.read(state, i) for i in range(len(tallies))], tallies)
        ledger = np.vstack([state["ledger"], ledger])
    arrays = {
        name: part for i, tally in enumerate(tallies) for name, part in tally.arrays(i).items()
    }
    return arrays | {"ledger": ledger, "done": np.array(shards[-1] + 1)}
