"""`bs.sample`: run chains until the answer is precise enough."""

import math
import time
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any

import numpy as np

from bayesieve.inference.checkpoint import Checkpoint, PathLike
from bayesieve.inference.progress import progress
from bayesieve.inference.sampling import diagnostics, strength
from bayesieve.inference.sampling.chain import Chain
from bayesieve.inference.sampling.moves import Moves, schedule
from bayesieve.inference.sampling.result import SampledPosterior
from bayesieve.inference.sampling.run import Job, Run, Strand
from bayesieve.inference.sampling.target import to_target
from bayesieve.inference.workers import Map, core_count, workers
from bayesieve.models.base import Regression
from bayesieve.models.checks import InputError, positive_number, probability, whole_number

_FEWEST_DRAWS = 20
_FIRST_CHECK = 2000
_THIN_FROM = 4000
_MOST_KEPT = 128_000
_SEGMENT_SECONDS = 1.0
_CHECKPOINT_SECONDS = 5.0


def sample(
    model: Regression,
    draws: int | None = None,
    tune: int = 500,
    chains: int = 4,
    cores: int | None = None,
    random_seed: int | np.random.Generator | None = None,
    progressbar: bool = True,
    *,
    precision: float | None = None,
    time_limit: float | None = None,
    moves: Moves = "default",
    keep_latent: bool = False,
    checkpoint: PathLike | None = None,
    client: Any = None,
) -> SampledPosterior:
    """Sample the posterior over subsets.

    By default the chains run until the leading inclusion probabilities have a Monte Carlo error
    of at most 0.01 and an R-hat of at most 1.01, or for five minutes. The result says which.
    Once tuning is over, Ctrl-C returns what has been drawn.

    Parameters
    ----------
    model
        A `Linear` or a `ProbitMixed`.
    draws
        A set number of draws per chain, in place of `precision`.
    tune
        Draws per chain that learn the proposals, and are dropped.
    chains, cores
        Each chain starts from a subset of its own. By default all cores are used.
    random_seed
        A seed gives the same draws on any number of cores, and on a cluster.
    progressbar
        Whether to show progress.
    precision
        The Monte Carlo error to reach.
    time_limit
        Seconds after which to stop, though not before tuning has ended. With `draws` there is no
        limit by default.
    moves
        "default", "published" or a `PublishedMoves`.
    keep_latent
        Whether to keep the probit model's L, in `idata.posterior`.
    checkpoint
        A file in which to keep the run. The same call resumes it after a crash; a call with more
        draws or a finer precision extends it. Either gives the draws of an unbroken run.
    client
        A Dask client on whose workers the chains run.

    Examples
    --------
    >>> X, y, study = bs.datasets.breast_er()
    >>> model = bs.ProbitMixed(X[["TFF3", "AAK1", "AAMP"]], y, groups=study, prior=bs.FixedSize(1))
    >>> bs.sample(model, random_seed=1).pip.idxmax()
    'TFF3'
    """
    if not isinstance(model, Regression):
        raise InputError(f"model must be a bs.Linear or a bs.ProbitMixed, not {type(model)}.")
    if draws is not None and precision is not None:
        raise InputError("Give draws or precision, not both.")
    if draws is None:
        precision = probability("precision", 0.01 if precision is None else precision)
    else:
        draws = whole_number("draws", draws, _FEWEST_DRAWS)
    if time_limit is None:
        time_limit = 300.0 if draws is None else math.inf
    elif time_limit != math.inf:
        positive_number("time_limit", time_limit)
    tune, chains = whole_number("tune", tune, 0), whole_number("chains", chains, 1)
    job = Job(to_target(model), model.scores, model.g, moves, keep_latent)
    if keep_latent and not job.target.probit:
        raise InputError("Only the probit model has a latent L to keep.")
    rng = np.random.default_rng(random_seed)
    seed = int(random_seed) if isinstance(random_seed, Integral) else None
    origin = None if random_seed is None else repr(rng.bit_generator.seed_seq)
    settings = origin, draws is None, tune, chains, schedule(moves, job.target, 0), keep_latent
    store = Checkpoint.of(checkpoint, model, "sample", *settings)
    saved = store.read()

    with (
        progress(progressbar) as show,
        workers(job, core_count(cores), client, threads=True) as spread,
    ):
        show("Loading the sampler (the first run compiles it)", 0)
        Chain.start(np.random.default_rng(0), job.target, job.g, 1).draw(job.target, moves, 1)
        if saved is None:
            starts = [
                Chain.start(r.spawn(1)[0], job.target, job.g, tune) for r in rng.spawn(chains)
            ]
            learned = strength.learn(job, spread, rng, show) if model.scores else ([], {})
            run = Run(tuple(map(Strand, starts)), *learned)
        else:
            run = Run.from_arrays(saved)
        stages = _stages(run, spread, show, draws, precision)
        run, stopped = _supervise(run, stages, store, time_limit)

    run = run.sliced(slice(draws))
    stopped = stopped or ("precision" if draws is None else "draws")
    info = {"chains": chains, "draws": run.kept, "tune": tune, "thin": run.thin, "seed": seed}
    more = {"precision": precision, "stopped": stopped, "knowledge": run.knowledge}
    latent = {"latent": np.vstack([np.array(s.latent) for s in run.strands])} if keep_latent else {}
    notes = strength.warnings(run.knowledge)
    return SampledPosterior.of(model, run.draws(), info | more, run.curves | latent, notes)


def _stages(
    run: Run,
    spread: Map[Job],
    show: Callable[[str, float], None],
    draws: int | None,
    precision: float | None,
) -> Iterator[Run]:
    """The run after each segment, until it is done.

    The clock sets the segments' length, which changes no draw. Checks and thinning come at fixed
    counts, so that a seed fixes where the run ends.
    """
    count, needed, note = 8, draws or _FIRST_CHECK, ""
    while not (draws and run.kept >= draws):
        if precision and run.kept and run.kept == _next_check(run.kept - 1):
            subsets = run.subsets()
            watched = diagnostics.watched(
                subsets, p := int(run.strands[0].chain.tallies.visits.size)
            )
            found = diagnostics.errors(subsets, p, watched)
            mcse, r_hat = diagnostics.worst(found, watched)
            if mcse <= precision and r_hat <= diagnostics.R_HAT:
                return
            shortfall = max((mcse / precision) ** 2, (r_hat - 1) / (diagnostics.R_HAT - 1))
            needed = int(run.kept * run.thin * min(shortfall, 1e6))
            note = f": error {mcse:.3f}, R-hat {r_hat:.3f}"
            # Thinning bounds memory, and loses little where neighbouring draws are alike.
            alike = mcse**2 * len(subsets) * run.kept > 1
            if run.kept >= (_THIN_FROM if alike else _MOST_KEPT):
                run = run.sliced(slice(1, None, 2))
        if run.untuned:
            show("Tuning", 1 - run.untuned / run.strands[0].chain.tune)
        else:
            show(f"Sampling{note}", min(0.99, run.kept * run.thin / needed))
        length = min(count, run.untuned or (draws or _next_check(run.kept)) - run.kept)
        began = time.monotonic()
        run = run.extended(spread, length)
        pace = length / max(time.monotonic() - began, 1e-3)
        count = max(1, min(8 * count, int(pace * _SEGMENT_SECONDS)))
        yield run


def _next_check(kept: int) -> int:
    """The first of 2000, 2500, 3000, 3500, 4000, 5000, ... that is above `kept`."""
    step = _FIRST_CHECK // 4 * 2 ** (max(1, kept // _FIRST_CHECK).bit_length() - 1)
    return max(_FIRST_CHECK, (kept // step + 1) * step)


def _supervise(run: Run, stages: Iterator[Run], store: Checkpoint, limit: float) -> tuple[Run, str]:
    """Follow the stages, keeping the checkpoint. Returns the last run, and what cut it short."""
    began = written = time.monotonic()
    stopped = ""
    try:
        for run in stages:
            if time.monotonic() - began > limit and run.kept >= _FEWEST_DRAWS:
                stopped = "time_limit"
                break
            if store.path and time.monotonic() - written > _CHECKPOINT_SECONDS:
                store.write(run.to_arrays())
                written = time.monotonic()
    except KeyboardInterrupt:
        if run.kept < _FEWEST_DRAWS:
            raise
        stopped = "interrupt"
    finally:
        store.write(run.to_arrays())
    return run, stopped
