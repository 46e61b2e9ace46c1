"""The efficiency of `bs.sample` beside other samplers.

E = (the variance of each inclusion probability between independent chains, summed over the
columns) × (CPU seconds per chain, with tuning and without compilation). Lower is better.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from designs import blocks_of_twenty
from enumeration import row

import bayesieve as bs
from bayesieve.inference.sampling.diagnostics import frequencies

CHAINS, SECONDS = 8, 10


def efficiency(pips, seconds):
    return np.var(pips, axis=0, ddof=1).sum() * seconds


def chains_of(model, seconds=SECONDS, chains=CHAINS, seed=1, **options):
    """Each chain's inclusion probabilities, and the CPU seconds a chain took in `bs.sample`."""

    def run(draws, chains):
        began = time.process_time()
        post = bs.sample(
            model, draws, chains=chains, random_seed=seed, progressbar=False, **options
        )
        spent = (time.process_time() - began) / chains
        by_chain = post.draws.subset.reshape(chains, draws, -1)
        return [frequencies(chain, len(model.columns)) for chain in by_chain], spent

    run(20, 1)
    short, long = run(100, 2)[1], run(2100, 2)[1]
    return run(100 + int(2000 * (seconds - short) / (long - short)), chains)


def ours(task, model):
    """Our E, and a row that measures the same chains against two four times as long.

    Chains stuck in one place would agree with each other, but not with those.
    """
    pips, seconds = chains_of(model)
    long, _ = chains_of(model, 4 * SECONDS, chains=2, seed=2)
    distance = np.square(pips - np.mean(long, axis=0)).sum(axis=1).mean() * seconds
    E = efficiency(pips, seconds)
    return E, row(
        f"{task}, {seconds:.1f} s a chain", "ourselves, about a long run", E, distance, unit="E"
    )


def published_moves():
    X, y, study = bs.datasets.breast_er()
    model = bs.ProbitMixed(X, y, study, prior=bs.FixedSize(30), g=50, variance_prior=(2, 3))
    E, check = ours(task := "breast_er, size 30, g = 50", model)
    theirs = efficiency(*chains_of(model, moves="published"))
    return [row(task, "the published moves", E, theirs, 300, "E"), check]


def synthetic(p, binary):
    X, y, groups = blocks_of_twenty(500, p, binary)
    model = (bs.ProbitMixed if binary else bs.Linear)(
        X, y, groups=groups, g="n", variance_prior=(2, 1)
    )
    return f"n = 500, p = {p:,}, {'binary' if binary else 'Gaussian'}", model, (X, y, groups)


def millipede():
    """At its best of four subset sizes, where 0 is all columns.

    MILLIPEDE_PYTHON names an interpreter that has it.
    """
    python = os.environ.get("MILLIPEDE_PYTHON", sys.executable)
    if subprocess.run([python, "-c", "import millipede"], capture_output=True).returncode:
        print("millipede is not installed, so it is left out.", file=sys.stderr)
        return []
    script, rows = Path(__file__).with_name("rival_millipede.py"), []
    for binary in (True, False):
        task, model, (X, y, groups) = synthetic(19_000, binary)
        E, check = ours(task, model)
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
            np.savez(f"{folder}/data.npz", X=X, y=y, groups=groups)

            def theirs(size, folder=folder):
                out = f"{folder}/{size}.npz"
                arguments = [f"{folder}/data.npz", out, size, CHAINS, SECONDS]
                subprocess.run([python, script, *map(str, arguments)], check=True)
                return efficiency(**np.load(out)), size

            sizes = (32, 64, 128, 512) if binary else (2048, 8192, 16384, 0)
            best, size = min(pool.map(theirs, sizes))
        rows += [row(task, f"millipede, subset_size {size}", E, best, 100, "E"), check]
    return rows


def stock_pymc():
    """Spike and slab, with BinaryGibbsMetropolis and NUTS as `pm.sample` assigns them."""
    import pymc as pm

    rows = []
    for binary in (True, False):
        task, model, (X, y, groups) = synthetic(200, binary)
        with pm.Model():
            included = pm.Bernoulli("included", 5 / 200, shape=200)
            effects = pm.Normal("u", shape=3) * pm.math.sqrt(pm.InverseGamma("variance", 2, 1))
            mean = X @ (included * pm.Normal("beta", shape=200)) + effects[groups]
            mean += pm.Normal("intercept", 0, 2.5)
            if binary:
                bs.Probit("y", mean, observed=y)
            else:
                pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=y)
            steps = int(100 * SECONDS / _timed_pymc(pm, 100, 1)[1])
            theirs = efficiency(*_timed_pymc(pm, steps, CHAINS))
        rows.append(row(task, "stock PyMC", efficiency(*chains_of(model)), theirs, 1000, "E"))
    return rows


def _timed_pymc(pm, steps, chains):
    ticks = [[] for _ in range(chains)]
    idata = pm.sample(
        steps - steps // 3,
        tune=steps // 3,
        chains=chains,
        cores=1,
        random_seed=1,
        quiet=True,
        compute_convergence_checks=False,
        callback=lambda trace, draw: ticks[draw.chain].append(time.process_time()),
    )
    return idata["posterior"]["included"].mean("draw").values, np.mean(np.ptp(ticks, axis=1))


DEFAULT = published_moves, millipede, stock_pymc
