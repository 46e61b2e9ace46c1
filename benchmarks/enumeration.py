"""The speed of `bs.exact`, beside R's enumerators, a NumPy loop and Hill et al.'s Table 3.

Each function returns rows with the keys task, rival, ours, theirs, unit, ratio and target.
`ratio` is theirs over ours, and `target` the ratio to reach; a row without a rival has a budget
in `theirs`. Times are wall-clock, through `bs.exact`, with the model already built.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import combinations
from math import comb
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import bayesieve as bs

BAS_OVER_BMS = 6
"""How much faster BAS was than BMS where both were installed. It scales the targets."""

TABLE_3 = {  # (p, size): the paper's seconds without and with interactions
    (30, 2): (0.1, 0.4),
    (30, 3): (1.1, 4.7),
    (30, 4): (8.7, 38.6),
    (30, 5): (9.5, 374.6),
    (60, 2): (0.5, 1.8),
    (60, 3): (10.5, 39.4),
    (60, 4): (114.3, 661.6),
    (120, 2): (2.8, 8.2),
    (120, 3): (116.3, 350.1),
    (500, 2): (150.3, 238.7),
    (60, 5): (None, None),
    (120, 4): (None, None),
    (500, 3): (None, None),
}

RIVAL = """
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1])
size <- as.integer(arguments[2])
p <- ncol(data) - 1
if (requireNamespace("BAS", quietly = TRUE)) {
  prior <- if (size < p) BAS::tr.beta.binomial(1, 1, size) else BAS::uniform()
  time <- system.time(fit <- BAS::bas.lm(
    y ~ ., data, prior = "g-prior", alpha = nrow(data), modelprior = prior,
    initprobs = rep(if (size < p) 0.1 else 0.5, p),  # below one half, small subsets come first
    n.models = sum(choose(p, 0:size)), method = "deterministic", pivot = FALSE))
  cat("BAS", length(fit$logmarg), time[["elapsed"]])
} else if (requireNamespace("BMS", quietly = TRUE)) {
  # BMS has no cap on size, and walks through all 2^p subsets; its rate is taken from the first.
  count <- min(2^p - 1, as.numeric(arguments[3]))
  time <- system.time(fit <- BMS::bms(
    data[, seq_len(min(p, nrow(data) - 4) + 1)], mcmc = "enumerate", iter = count, g = "UIP",
    mprior = "uniform", nmodel = 0, user.int = FALSE, g.stats = FALSE))
  cat("BMS", fit$info$iter, time[["elapsed"]])
}
"""


def row(task, rival, ours, theirs, target=None, unit="s"):
    ratio = None if theirs is None else theirs / ours
    values = task, rival, ours, theirs, unit, ratio, target
    return dict(
        zip(("task", "rival", "ours", "theirs", "unit", "ratio", "target"), values, strict=True)
    )


def timed(call, budget=1.0):
    """The median seconds of as many calls as fit the budget, and the last result."""
    times = []
    while sum(times) < budget:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def fitted(model, budget=1.0, cores=1):
    return timed(lambda: bs.exact(model, cores=cores, progressbar=False), budget)


def regression(n, p):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    return X, X[:, :3] @ [1, -0.8, 0.6] + rng.standard_normal(n)


def hill_model(p, size, interactions):
    """n = 35, with empirical Bayes over both pathway scores, on eight random pathways."""
    rng = np.random.default_rng(1)
    pathways = {name: rng.choice(p, p // 4, replace=False).tolist() for name in range(8)}
    graph = nx.gnm_random_graph(p, 4 * p, seed=1)
    knowledge = [bs.PathwayCount(pathways), bs.PathwayDistance(pathways, graph)]
    prior = bs.Uniform(size)
    return bs.Linear(
        *regression(35, p),
        prior=prior,
        interactions=interactions,
        knowledge=knowledge,
        g="n",
        knowledge_rule="best",
    )


def in_r(X, y, size, most):
    """The installed rival's name, subsets and seconds; empty if there is none."""
    if shutil.which("Rscript") is None:
        return []
    with tempfile.TemporaryDirectory() as folder:
        table, script = Path(folder, "data.csv"), Path(folder, "rival.R")
        pd.DataFrame(np.column_stack([y, X])).rename(columns={0: "y"}).to_csv(table, index=False)
        script.write_text(RIVAL)
        command = ["Rscript", script, table, str(size), str(most)]
        return subprocess.check_output(command, text=True).split()[-3:]


def against_r(most=2**18):
    """Beside BAS, or else BMS, whose time is scaled up from `most` subsets."""
    rows = []
    for n, p, size, target in ((100, 22, 22, 200), (35, 60, 4, 100)):
        X, y = regression(n, p)
        ours, post = fitted(bs.Linear(X, y, prior=bs.Uniform(size), g="n"))
        task, count = f"exact, n = {n}, p = {p}, size ≤ {size}", post.info["subsets"]
        if found := in_r(X, y, size, most):
            name, done, seconds = found[0], float(found[1]), float(found[2])
            rival = name if done == count else f"{name}, scaled from {done:,.0f} subsets"
            target *= BAS_OVER_BMS if name == "BMS" else 1
            rows.append(row(task, rival, ours, seconds * count / done, target))
        else:
            rows.append(row(task, "neither BAS nor BMS is installed", ours, None))
    return rows


def one_fit(columns, y, member_of, distance, subset):
    """One subset's log Bayes factor and its two scores, as a careful user would write them."""
    n, design = len(y), np.ones((len(y), 1))
    for column in subset:
        design = np.hstack([design, design * columns[:, column, None]])
    estimate, _, rank, _ = np.linalg.lstsq(design, y)
    residual = y - design @ estimate
    log = (n - rank) / 2 * np.log1p(n) - (n - 1) / 2 * np.log1p(n * (residual @ residual) / (y @ y))
    steps = [distance[a][b] for a, b in combinations(subset, 2) if distance[a][b]]
    members = [member_of[column] for column in subset if member_of[column]]
    useful = set().union(*members)
    cover = next(
        count
        for count in range(len(members) + 1)
        if any(all(not m.isdisjoint(some) for m in members) for some in combinations(useful, count))
    )
    return log, max(cover - 1, 0), max(sum(steps) / len(steps) - 1, 0) if steps else 0


def against_loop(sample=20_000):
    """Beside one NumPy fit per subset, timed on a random sample of the subsets."""
    model = hill_model(60, 4, interactions=True)
    ours, post = fitted(model, budget=2)
    columns, y = model.design.projection.standardised(model.design.training).T, model.residual
    covers, distances = model.scores
    member_of = [set(np.flatnonzero(covers.table[i]).tolist()) for i in covers.index]
    distance = distances.table[np.ix_(distances.index, distances.index)].tolist()
    rng, counts = np.random.default_rng(2), np.array([comb(60, size) for size in range(5)])
    sizes = rng.choice(5, sample, p=counts / counts.sum())
    subsets = [rng.choice(60, size, replace=False).tolist() for size in sizes]
    seconds, _ = timed(lambda: [one_fit(columns, y, member_of, distance, s) for s in subsets])
    task = "exact, interactions and two scores, n = 35, p = 60, size ≤ 4"
    rival = f"NumPy loop, scaled from {sample:,} subsets"
    return [row(task, rival, ours, seconds * post.info["subsets"] / sample, 100)]


def table_3(cells=tuple(TABLE_3)):
    """Every timed cell, and three where the paper ran out of memory. Its machine was of 2012."""
    rows = []
    for p, size in cells:
        for interactions, theirs in zip((False, True), TABLE_3[p, size], strict=True):
            task = f"Table 3, p = {p}, size ≤ {size}" + ", interactions" * interactions
            rival = "Hill et al., as published" if theirs else "Hill et al. ran out of memory"
            rows.append(row(task, rival, fitted(hill_model(p, size, interactions), 0.2)[0], theirs))
    return rows


def probit():
    """The twelve genes of the reference case, and the 41 most correlated with the response."""
    X, y, study = bs.datasets.breast_er()
    twelve = "TFF3 SLC39A6 ANXA9 TFF1 NAT1 CA12 ACADSB FBP1 ESR1 DNALI1 CCNE1 IL6ST"
    rows = []
    for genes, budget in ((twelve.split(), 5), (X.corrwith(y).abs().nlargest(41).index, 60)):
        model = bs.ProbitMixed(
            X[genes], y, study, prior=bs.FixedSize(3), g=50, variance_prior=(2, 3)
        )
        ours, post = fitted(model, budget=1e-9)
        task = f"exact probit, {post.info['subsets']:,} subsets, error {post.mcse.max():.0e}"
        rows.append(row(task, "budget", ours, budget, 1))
    return rows


def after_the_fit():
    """Each use of a fresh result, beside the fit itself."""
    uses = {
        "summary": lambda post, X: post.summary(),
        "predict": lambda post, X: post.predict(X),
        "predict_interval": lambda post, X: post.predict_interval(X),
        "joint_inclusion": lambda post, X: post.joint_inclusion(),
        "credible_sets": lambda post, X: post.credible_sets(),
    }
    rows = []
    for name, model in (
        ("2^26 subsets", bs.Linear(*regression(100, 26), g="n")),
        ("p = 60, size ≤ 4, interactions", hill_model(60, 4, interactions=True)),
    ):
        for use, call in uses.items():
            fit, post = fitted(model, budget=1e-9)
            ours = timed(partial(call, post, model.X), budget=1e-9)[0]
            rows.append(row(f"{use} after exact, {name}", "the fit", ours, fit, 1))
    return rows


def new_process():
    """From starting Python to the summary of a small problem."""
    script = (
        "import bayesieve as bs; X = bs.datasets.sachs()[0];"
        "bs.exact(bs.Linear(X.drop(columns='AKT'), X['AKT'], g='n')).summary()"
    )
    ours = timed(lambda: subprocess.run([sys.executable, "-c", script], check=True), budget=3)[0]
    return [row("exact, small problem in a new process", "budget", ours, 1.5, 1)]


def huge(p=35):
    """All 2^p subsets on two cores, and the peak memory of the largest process."""
    from joblib.externals.loky import get_reusable_executor

    ours, _ = fitted(
        bs.Linear(*regression(100, p), prior=bs.Uniform(), g="n"), budget=1e-9, cores=2
    )
    get_reusable_executor(reuse=True).shutdown()  # a child's memory is counted once it has ended
    peak = max(
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    task = f"exact, all 2^{p} subsets on two cores"
    return [row(task, "budget", ours, 600, 1), row(task, "budget", megabytes, 500, 1, "MB")]


# `huge` comes first, as it reads the peak memory of the whole process.
DEFAULT = huge, against_r, against_loop, table_3, probit, after_the_fit, new_process
