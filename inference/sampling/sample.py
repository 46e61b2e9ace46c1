"""`bs.sample`: run chains until the answer is precise enough."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from bayesieve.inference.checkpoint import Checkpoint, PathLike
from bayesieve.inference.progress import progress
from bayesieve.inference.sampling import strength
from bayesieve.inference.sampling.chain import Chain, first_search
from bayesieve.inference.sampling.moves import Moves, schedule
from bayesieve.inference.sampling.result import SampledPosterior
from bayesieve.inference.sampling.run import Problem, Record, Run, chosen
from bayesieve.inference.sampling.stopping import FEWEST_DRAWS, stages_of, supervise
from bayesieve.inference.sampling.target import to_target
from bayesieve.inference.workers import core_count, workers
from bayesieve.models.base import Regression
from bayesieve.models.checks import InputError, positive_number, probability, whole_number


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
        draws = whole_number("draws", draws, FEWEST_DRAWS)
    if time_limit is None:
        time_limit = 300.0 if draws is None else math.inf
    elif time_limit != math.inf:
        positive_number("time_limit", time_limit)
    tune, chains = whole_number("tune", tune, 0), whole_number("chains", chains, 1)
    problem = Problem(to_target(model), model.scores, model.g, moves, keep_latent)
    if keep_latent and problem.target.family.quadratic:
        raise InputError("Only the probit model has a latent L to keep.")
    rng = np.random.default_rng(random_seed)
    seed = int(random_seed) if isinstance(random_seed, Integral) else None
    origin = None if random_seed is None else repr(rng.bit_generator.seed_seq)
    settings = origin, draws is None, tune, chains, schedule(moves, problem.target, 0), keep_latent
    store = Checkpoint.of(checkpoint, model, "sample", *settings)
    saved = store.read()

    with (
        progress(progressbar) as show,
        workers(problem, core_count(cores), client, threads=True) as spread,
    ):
        show("Loading the sampler (the first run compiles it)", 0)
        target, g = problem.target, problem.g
        Chain.start(np.random.default_rng(0), target, g, 0).draw(target, moves, 1)
        if saved is None:
            generators = [own.spawn(1)[0] for own in rng.spawn(chains)]
            knowledge, curves = strength.learn(problem, spread, rng, show)
            show("Searching for explanations", 0)
            found = first_search(problem.under(chosen(knowledge)), g)
            starts = (Chain.start(own, target, g, tune, found) for own in generators)
            run = Run(tuple(map(Record, starts)), knowledge, curves)
        else:
            run = Run.from_arrays(saved, rng)
        stages = stages_of(run, problem, spread, show, draws, precision)
        run, stopped = supervise(run, stages, store, time_limit)

    def result() -> SampledPosterior:
        kept = run.sliced(slice(draws))
        info = {"chains": chains, "draws": kept.kept, "tune": tune, "thin": kept.thin, "seed": seed}
        ending = stopped or ("precision" if draws is None else "draws")
        more = {"precision": precision, "stopped": ending, "knowledge": kept.knowledge}
        latent = {}
        if keep_latent:
            latent = {"latent": np.vstack([np.array(s.latent) for s in kept.records])}
        notes = strength.warnings(kept.knowledge) + store.warnings
        found = run.searched(problem).for_diagnosis()
        return SampledPosterior.of(
            model, kept.draws(), info | more, kept.curves | latent, notes, found
        )

    try:
        return result()
    except KeyboardInterrupt:  # too late to save any work; a second Ctrl-C does end the call
        return result()
