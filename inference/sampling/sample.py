"""`bs.sample`: run chains until the answer is precise enough."""

import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from bayesieve.inference.averaging import weighting_of
from bayesieve.inference.results.sources import with_probabilities
from bayesieve.inference.running.checkpoint import Checkpoint, PathLike
from bayesieve.inference.running.progress import progress
from bayesieve.inference.running.workers import Map, core_count, workers
from bayesieve.inference.sampling import averaged, conditional, strength
from bayesieve.inference.sampling.chain import Chain
from bayesieve.inference.sampling.deadline import Deadline, OutOfTime
from bayesieve.inference.sampling.moves import Moves, schedule
from bayesieve.inference.sampling.pilot import first_expansion, first_search
from bayesieve.inference.sampling.result import SampledPosterior, SampledRun
from bayesieve.inference.sampling.run import FEWEST_DRAWS, Problem, Run, Settings, Track
from bayesieve.inference.sampling.stopping import stages_of, supervise
from bayesieve.inference.sampling.tables import wants_an_expansion
from bayesieve.inference.sampling.target import to_target
from bayesieve.models.checks import InputError, positive_number, probability, whole_number
from bayesieve.models.knowledge import is_averaged
from bayesieve.models.model import Regression, require_model

PRECISION, TIME_LIMIT = 0.01, 300.0
"""The defaults: an error that no reader would act on, and a wait that a notebook can bear."""

_UNKNOWN_ERROR = 0.5
"""Two of these errors cover every probability."""

_FOR_THE_CHAINS, _GRACE = 0.9, 1.0
"""The share of the time limit after which the chains stop, to leave time for their diagnosis; and
the seconds beyond the limit after which all work ends, even if there is nothing to return."""

TUNE, _SHORT_TUNE = 500, 100
"""Draws. See `sample`."""


def sample(
    model: Regression,
    draws: int | None = None,
    tune: int | None = None,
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
        A `Model`.
    draws
        A set number of draws per chain, in place of `precision`.
    tune
        Draws per chain that learn the proposals, and are dropped. By default 500. A run to a
        precision takes 100 where that serves: for a Gaussian response, or on many rows.
    chains, cores
        Each chain starts from a subset of its own. By default all cores are used.
    random_seed
        A seed gives the same draws on any number of cores, and on a cluster.
    progressbar
        Whether to show progress.
    precision
        The Monte Carlo error to reach.
    time_limit
        Seconds for the whole call, apart from compilation. If they run out during tuning, the
        result warns and has errors of 0.5; if sooner, the call raises an error. With `draws`
        there is no limit by default.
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
    require_model(model)
    if draws is not None and precision is not None:
        raise InputError("Give draws or precision, not both.")
    if draws is None:
        precision = probability("precision", PRECISION if precision is None else precision)
    else:
        draws = whole_number("draws", draws, FEWEST_DRAWS)
    if time_limit is None:
        time_limit = TIME_LIMIT if draws is None else math.inf
    elif time_limit != math.inf:
        positive_number("time_limit", time_limit)
    if keep_latent and not model.family.has_latent:
        raise InputError("Only the probit model has a latent L to keep.")
    for_chains, for_all = Deadline(_FOR_THE_CHAINS * time_limit), Deadline(time_limit + _GRACE)
    rng = np.random.default_rng(random_seed)
    target = to_target(model)
    if tune is None:
        is_short = precision and not model.scores
        is_short = is_short and (conditional.pays(target) or wants_an_expansion(target))
        tune = _SHORT_TUNE if is_short else TUNE
    settings = Settings(
        seed=None if random_seed is None else repr(rng.bit_generator.seed_seq),
        to_a_precision=draws is None,
        tune=whole_number("tune", tune, 0),
        chains=whole_number("chains", chains, 1),
        moves=moves,
        keep_latent=bool(keep_latent),
    )
    problem = Problem(target, model.scores, settings)
    schedule(moves, problem.target, 0)  # to refuse bad moves before anything is read or compiled
    store = Checkpoint.of(checkpoint, model, "sample", settings, type(rng.bit_generator))
    saved = store.read()
    averages = is_averaged(model.scores, model.knowledge_rule)
    of_chains = precision * averaged.CHAINS_SHARE if precision and averages else precision
    with (
        progress(progressbar) as show,
        workers(problem, core_count(cores), client, threads=True) as map_tasks,
    ):
        show("Loading the sampler (the first run compiles it)", 0)
        Chain.start(np.random.default_rng(0), problem.target, 0).draw(problem.target, moves, 1)
        with for_all.enforced(map_tasks) as bounded:
            if saved is None:
                run = _start(problem, averages, bounded, rng, show)
            else:
                run = Run.from_arrays(saved, rng)
            stages = stages_of(run, problem, bounded, show, draws, of_chains)
            del run  # or the untuned chains would stay in memory to the end
            run, cut_short = supervise(stages, store, for_chains)
        if is_untuned := run.kept < FEWEST_DRAWS:
            run = run.with_tuning_draws()
        elif cut_short == "time_limit" and draws and run.kept >= draws:
            cut_short = None
        if run.kept < FEWEST_DRAWS:
            raise _too_soon(f"the chains had made {FEWEST_DRAWS} draws")
        kept = run if draws is None else run.sliced(slice(draws))
        summary = SampledRun(
            chains=settings.chains,
            draws=kept.kept,
            tune=run.tracks[0].chain.tuned,
            thin=kept.thin,
            seed=int(random_seed) if isinstance(random_seed, Integral) else None,
            precision=precision,
            stopped=cut_short or ("precision" if draws is None else "draws"),
        )
        try:
            return _result(model, problem, kept, summary, store.warnings, is_untuned)
        except KeyboardInterrupt:  # too late to save any work; a second Ctrl-C does end the call
            if cut_short == "interrupt":
                raise
            return _result(model, problem, kept, summary, store.warnings, is_untuned)


def _too_soon(event: str) -> InputError:
    return InputError(
        f"The time limit came before {event}, so there is no result. Raise time_limit, which "
        f"is {TIME_LIMIT:g} seconds by default."
    )


def _start(
    problem: Problem,
    averages: bool,
    map_tasks: Map[Problem],
    rng: np.random.Generator,
    show: Callable[[str, float], None],
) -> Run:
    """Weigh the knowledge, search for explanations, and set the chains at their first subsets."""
    generators = [own.spawn(1)[0] for own in rng.spawn(problem.settings.chains)]
    try:
        sources, curves, average = strength.learn(problem, averages, map_tasks, rng, show)
    except OutOfTime:  # a part of the weighing would stand for another prior
        raise _too_soon("the knowledge was weighed") from None
    show("Searching for explanations", 0)
    target, tune = problem.under(weighting_of(average, sources)), problem.settings.tune
    try:
        found = first_search(target)
        expansion = first_expansion(target, found)
    except OutOfTime:
        raise _too_soon("the search for explanations ended") from None
    chains = (Chain.start(own, problem.target, tune, found, expansion) for own in generators)
    return Run(tuple(map(Track, chains)), sources, curves, average)


def _result(
    model: Regression,
    problem: Problem,
    run: Run,
    summary: SampledRun,
    notes: list[str],
    is_untuned: bool,
) -> SampledPosterior:
    found = run.searched(problem).for_diagnosis()
    draws, sources = run.draws(), run.sources
    prior_error = None
    if run.average is not None:
        prior = problem.under(run.average).prior
        probabilities, prior_error = averaged.summarise(
            run.average, prior, model.design.terms.held(draws.subset)
        )
        sources = with_probabilities(sources, probabilities)
    notes = strength.warnings(sources, problem.scores) + notes
    diagnosis = run.diagnosed(problem)
    if is_untuned:
        diagnosis = replace(diagnosis, mcse=np.maximum(diagnosis.mcse, _UNKNOWN_ERROR))
        notes.append(
            "The time limit came before tuning had given way to sampling. These are the latest "
            "tuning draws, which may have missed any column, so do not trust these "
            f"probabilities: every error is set to at least {_UNKNOWN_ERROR}. Raise time_limit."
        )
    post = SampledPosterior.of(model, draws, summary, sources, found, notes, prior_error, diagnosis)
    return replace(post, curves=run.curves, average=run.average, latent=run.latent())
