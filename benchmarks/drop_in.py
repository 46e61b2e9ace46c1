"""`bs.selection` under a Poisson likelihood beside stock PyMC, and how long likelihoods compile.

E is as in `sampling.py`. Both sides have the same likelihood, intercept and size prior.
"""

import time
from functools import partial

import numpy as np
from designs import SIGNALS, blocks_of_twenty
from enumeration import row
from sampling import efficiency

import bayesieve as bs
from bayesieve.inference.sampling.diagnostics import frequencies

N, P, CHAINS = 500, 200, 8
OUR_SECONDS, THEIR_SECONDS = 2.5, 7
SIZES = bs.BetaBinomial(1, 39)
PILOT_DRAWS, COMPILE_TARGET = 150, 10
QUIET = {"random_seed": 1, "quiet": True, "compute_convergence_checks": False}


def counts():
    X = blocks_of_twenty(N, P, binary=False)[0]
    signals = X[:, :: P // len(SIGNALS)] @ (0.4 * SIGNALS)
    return X, np.random.default_rng(1).poisson(np.exp(signals))


def stock_term(X, g_prior):
    """An indicator and a coefficient for each column, which are N(0, g / x'x) on their own.

    With `g_prior`, a potential turns the selected coefficients' prior into ours exactly.
    """
    import pymc as pm
    import pytensor.tensor as pt

    columns = (X - X.mean(axis=0)).T / X.std(axis=0)[:, None]  # so that g / x'x is 1 at g = n
    included = pm.Bernoulli("included", 0.5, shape=P, initval=np.zeros(P, int))
    size, beta = included.sum(), pm.Normal("beta", shape=P)
    pm.Potential("size", pt.gammaln(SIZES.a + size) + pt.gammaln(SIZES.b + P - size))
    if not g_prior:
        return (included * beta) @ columns
    chosen = pt.nonzero(included)[0]
    correlation, own = pt.constant(columns @ columns.T / N)[chosen][:, chosen], beta[chosen]
    log_root = pt.log(pt.diag(pt.linalg.cholesky(correlation))).sum()
    pm.Potential("slab", log_root - (own @ correlation @ own - own @ own) / 2)
    return own @ pt.constant(columns)[chosen]


def chains_of(term, y, seconds):
    """Each chain's inclusion probabilities, and its CPU seconds, with the steps of `pm.sample`."""
    import pymc as pm

    def run(steps, chains):
        ticks = [[] for _ in range(chains)]
        idata = pm.sample(
            steps - steps // 3,
            tune=steps // 3,
            chains=chains,
            cores=1,
            callback=lambda trace, draw: ticks[draw.chain].append(time.process_time()),
            **QUIET,
        )
        return idata["posterior"], np.array(ticks)

    with pm.Model():
        pm.Poisson("y", pm.math.exp(pm.Normal("intercept", 0, 2.5) + term()), observed=y)
        a_draw = np.diff(run(PILOT_DRAWS, 1)[1])[0, PILOT_DRAWS // 3 :].mean()
        posterior, ticks = run(int(seconds / a_draw), CHAINS)
    if "included" in posterior:
        pips = posterior["included"].mean("draw").to_numpy()
    else:
        pips = np.array([frequencies(chain, P) for chain in posterior["genes_subset"].to_numpy()])
    return pips, np.ptp(ticks, axis=1).mean()


def drop_in_poisson():
    """Each E is followed by the squared distance between the two answers, beside its expectation.

    If both sample one posterior, the ratio in that row is about 1.
    """
    X, y = counts()
    ours = chains_of(partial(bs.selection, "genes", X, prior=SIZES, g="n"), y, OUR_SECONDS)
    task, rows = f"drop-in Poisson, n = {N}, p = {P}, {ours[1]:.1f} s a chain", []
    for slab, g_prior in (("the same slab", True), ("an independent slab", False)):
        theirs = chains_of(partial(stock_term, X, g_prior), y, THEIR_SECONDS)
        rival = f"stock PyMC with {slab}, {theirs[1]:.1f} s a chain"
        gaps = ours[0].mean(axis=0) - theirs[0].mean(axis=0)
        expected = (efficiency(ours[0], 1) + efficiency(theirs[0], 1)) / CHAINS
        rows += [
            row(task, rival, efficiency(*ours), efficiency(*theirs), 100, "E"),
            row("squared distance of the answers", "by chance", gaps @ gaps, expected, unit=""),
            row("largest difference of a probability", "", np.abs(gaps).max(), None, unit=""),
        ]
    return rows


def drop_in_compile():
    """CPU seconds to read, compile and check a likelihood, with PyTensor's cache turned off.

    PyMC's own compilation for NUTS comes on top, as in any model; the first draw includes it.
    """
    import pymc as pm
    import pytensor

    X, y = counts()
    exp, times = pm.math.exp, np.minimum(y + 0.5, 4)
    likelihoods = {
        "Poisson": lambda eta: pm.Poisson("y", exp(eta), observed=y),
        "logit": lambda eta: pm.Bernoulli("y", logit_p=eta, observed=y > 0),
        "Student's t": lambda eta: pm.StudentT("y", pm.Gamma("nu", 2, 0.1), mu=eta, observed=y),
        "negative binomial": lambda eta: pm.NegativeBinomial(
            "y", mu=exp(eta), alpha=pm.Exponential("alpha", 1), observed=y
        ),
        "zero-inflated Poisson": lambda eta: pm.ZeroInflatedPoisson(
            "y", pm.Beta("psi", 1, 1), exp(eta), observed=y
        ),
        "censored Weibull": lambda eta: pm.Censored(
            "y", pm.Weibull.dist(pm.Exponential("k", 1), exp(eta)), None, 4, observed=times
        ),
    }
    bs.sample(bs.Model(X, y, family="poisson"), 20, progressbar=False)  # the shared kernels
    rows = []
    for name, likelihood in likelihoods.items():
        with pm.Model(), pytensor.config.change_flags(numba__cache=False):
            likelihood(pm.Normal("intercept") + bs.selection("genes", X))
            began = time.process_time()
            step = bs.SelectionStep()
            seconds = time.process_time() - began
            rows.append(row(f"compile {name}", "the limit", seconds, COMPILE_TARGET, 1))
            if name in ("Poisson", "negative binomial"):
                pm.sample(1, tune=0, step=step, chains=1, **QUIET)
                rows.append(row("  up to its first draw", "", time.process_time() - began, None))
    return rows


DEFAULT = drop_in_compile, drop_in_poisson
