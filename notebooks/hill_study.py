"""Hill et al.'s (2012) three simulations on the Sachs data, for hill.ipynb.

The paper does not state the proteins' scale or the noise. We take logs, standardise them over
all 853 cells, and add noise of standard deviation 1. The pathways are a reconstruction.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
from hill_lasso import lasso_cv
from threadpoolctl import threadpool_limits

import bayesieve as bs

CELLS, GRAPH, PATHWAYS = bs.datasets.sachs()
PROTEINS = CELLS.columns
X = np.log(CELLS).apply(lambda column: (column - column.mean()) / column.std()).to_numpy()
TRAINING, NOISE = 35, 1.0

PAIRS = np.array(list(combinations(range(len(PROTEINS)), 2)))
WITH_PAIRS = np.hstack([X, X[:, PAIRS].prod(axis=2)])
PARTS = np.vstack([np.eye(len(PROTEINS)), np.eye(len(PROTEINS))[PAIRS].sum(axis=1)])
LAPLACIAN = nx.normalized_laplacian_matrix(GRAPH, PROTEINS).toarray()
SMOOTHERS = [weight * LAPLACIAN for weight in (0.001, 0.01, 0.1, 1, 10)]

# X is a plain array, so the knowledge names its columns by position.
_POSITION = {protein: position for position, protein in enumerate(PROTEINS)}
_GRAPH = nx.relabel_nodes(GRAPH, _POSITION)
_PATHWAYS = {name: [_POSITION[m] for m in members] for name, members in PATHWAYS.items()}


@dataclass(frozen=True)
class Simulation:
    """y = A + BC + ε with interactions, and y = A + 2B + 3C + ε without."""

    number: int
    truth: tuple[str, str, str]
    interactions: bool
    far_apart: bool

    def data(self, repeat):
        """The response of every cell, and the training and the test rows."""
        rng = np.random.default_rng([self.number, repeat])
        a, b, c = X.T[PROTEINS.get_indexer(self.truth)]
        mean = a + b * c if self.interactions else a + 2 * b + 3 * c
        return mean + rng.normal(0, NOISE, len(X)), *np.split(rng.permutation(len(X)), [TRAINING])


SIMULATIONS = (
    Simulation(1, ("PIP3", "ERK", "P38"), interactions=True, far_apart=True),
    Simulation(2, ("RAF", "MEK", "PKA"), interactions=True, far_apart=False),
    Simulation(3, ("RAF", "MEK", "PKA"), interactions=False, far_apart=False),
)


def pathway_scores(limit=5.0):
    """The two sources between which empirical Bayes chooses."""
    return [
        bs.PathwayCount(_PATHWAYS, strength=(-limit, limit), name="count"),
        bs.PathwayDistance(_PATHWAYS, _GRAPH, strength=(-limit, limit), name="distance"),
    ]


def hill_model(y, train, interactions, knowledge=None, max_size=4):
    """The paper's equation 6: a centred response, no intercept, g = n, and the best source."""
    return bs.Linear(
        X[train],
        y[train] - y[train].mean(),
        prior=bs.Uniform(max_size),
        g="n",
        interactions=interactions,
        knowledge=knowledge,
        knowledge_rule="best",
        intercept=False,
    )


_KNOWLEDGE = [*pathway_scores(), bs.MRF(_GRAPH)]


def one_repeat(simulation, repeat):
    """Each method's score for each protein, its mean absolute errors, and the priors chosen."""
    y, train, test = simulation.data(repeat)
    interactions, own = simulation.interactions, "+int" if simulation.interactions else "-int"
    post = bs.exact(hill_model(y, train, interactions, _KNOWLEDGE), progressbar=False)
    sources = post.knowledge
    strength, source = sources["strength"], sources["log_evidence"].iloc[:2].idxmax()
    choice = {"source": source, "strength": strength[source], "MRF": strength["MRF"]}
    if simulation.number == 2:
        curve = post.evidence_curve().query("source == 'count' and strength > -1e-9")
        choice["many pathways"] = curve["strength"][curve["log_evidence"].idxmax()]
    priors = {
        "EB": (source, strength[source]),
        "flat": (None,),
        "incorrect": ("distance", -5.0 if simulation.far_apart else 5.0),
        "MRF": ("MRF", strength["MRF"]),
    }
    scores, predictions = {}, {}
    for name, prior in priors.items():
        tilted = post.with_strength(*prior)
        scores[f"BVS: {name} {own}"] = tilted.pip.to_numpy()
        for label, method in (("MA", "average"), ("MAP", "best")):
            centred = tilted.predict(X[test], method=method).to_numpy()
            predictions[f"BVS: {name}, {label}"] = centred + y[train].mean()
    if interactions:
        plain = bs.exact(hill_model(y, train, False), progressbar=False)
        scores["BVS: flat -int"] = plain.pip.to_numpy()
    b, predictions["Lasso"] = lasso_cv(X[train], y[train], X[test])
    scores["Lasso -int"] = np.abs(b)
    if interactions:  # a protein scores by the largest of the terms that it is part of
        b, predictions["Lasso"] = lasso_cv(WITH_PAIRS[train], y[train], WITH_PAIRS[test])
        scores["Lasso +int"] = (np.abs(b)[:, None] * PARTS).max(axis=0)
    b, predictions["Li & Li"] = lasso_cv(X[train], y[train], X[test], SMOOTHERS)
    scores["Li & Li"] = np.abs(b)
    scores["Correlation"] = np.abs(np.corrcoef(y[train], X[train].T)[0, 1:])
    design = np.column_stack([np.ones(len(X)), X])
    predictions["Baseline linear"] = design[test] @ np.linalg.lstsq(design[train], y[train])[0]
    errors = {name: np.abs(mean - y[test]).mean() for name, mean in predictions.items()}
    return scores, errors, choice


@dataclass(frozen=True)
class Outcome:
    """All the repeats of one simulation."""

    simulation: Simulation
    scores: dict[str, np.ndarray]  # by method: (repeats, proteins)
    errors: pd.DataFrame
    choices: pd.DataFrame

    def split(self, method):
        """The scores of the three true proteins, and of the eight others."""
        true = PROTEINS.isin(self.simulation.truth)
        return self.scores[method][:, true], self.scores[method][:, ~true]

    def areas(self, method):
        """Each repeat's area under the ROC curve; a tie counts one half."""
        true, false = self.split(method)
        return (np.sign(true[:, :, None] - false[:, None, :]).mean(axis=(1, 2)) + 1) / 2

    def roc(self, method):
        """The mean number of true positives at 0 to 8 false ones, with ties in random order."""
        true, false = self.split(method)
        above = (false[:, None, :] > true[:, :, None]).sum(axis=2, keepdims=True)
        tied = (false[:, None, :] == true[:, :, None]).sum(axis=2, keepdims=True)
        return np.clip((np.arange(9) - above + 1) / (tied + 1), 0, 1).sum(axis=1).mean(axis=0)


def run(simulation, repeats):
    """Repeat one simulation."""
    with threadpool_limits(1):
        runs = [one_repeat(simulation, repeat) for repeat in range(repeats)]
    scores, errors, choices = zip(*runs, strict=True)
    by_method = {method: np.array([found[method] for found in scores]) for method in scores[0]}
    return Outcome(simulation, by_method, pd.DataFrame(errors), pd.DataFrame(choices))


def plot_roc(outcomes):
    """The paper's Figure 3. A cross marks the single model that a lasso selects."""
    _, axes = plt.subplots(1, 3, figsize=(14, 4.6), sharey=True, layout="constrained")
    families = list(dict.fromkeys(map(_family, outcomes[0].scores)))
    for ax, outcome in zip(axes, outcomes, strict=True):
        for method in outcome.scores:
            colour = f"C{families.index(_family(method))}"
            label = f"{method} ({outcome.areas(method).mean():.2f})"
            style = "-" if method.endswith("+int") else "--"
            ax.plot(outcome.roc(method), style, color=colour, label=label)
            if method.startswith("L"):
                true, false = ((part > 0).sum(axis=1).mean() for part in outcome.split(method))
                ax.plot(false, true, "X", color=colour)
        ax.set(title=f"Simulation {outcome.simulation.number}", xlabel="false positives")
        ax.legend(title="method (AUC)", loc="lower right", fontsize=8)
    axes[0].set(ylabel="true positives", ylim=(0, 3.05))
    return axes


def _family(method):
    return method.removesuffix(" +int").removesuffix(" -int")


def _with_error(values):
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.3f}"


def _beside(ours, paper):
    """One pair of columns per simulation. `paper` has three figures, or None, for each row."""
    columns = {}
    for position, found in enumerate(ours):
        title = f"Simulation {position + 1}"
        columns[title, "ours"] = found
        columns[title, "paper"] = {row: figures[position] for row, figures in paper.items()}
    return pd.DataFrame(columns).fillna("")


def auc_table(outcomes):
    """Mean AUC ± its standard error. The paper's text gives two; the rest are in its figure."""
    ours = [{method: _with_error(o.areas(method)) for method in o.scores} for o in outcomes]
    return _beside(
        ours, {"BVS: flat +int": (None, "0.91", None), "Lasso +int": (None, "0.83", None)}
    )


PAPER_ERRORS = {
    "BVS: EB, MA": ("0.819", "0.837", "0.899"),
    "BVS: EB, MAP": ("0.850", "0.889", "0.918"),
    "BVS: flat, MA": ("0.845", "0.845", "0.904"),
    "BVS: flat, MAP": ("0.919", "0.919", "0.927"),
    "BVS: incorrect, MA": ("0.858", "0.918", "0.969"),
    "BVS: incorrect, MAP": ("0.895", "1.003", "1.036"),
    "BVS: MRF, MA": ("0.830", "0.871", "0.886"),
    "BVS: MRF, MAP": ("0.877", "0.920", "0.911"),
    "Lasso": ("0.791", "0.790", "0.913"),
    "Li & Li": ("1.246", "1.476", "1.760"),
    "Baseline linear": ("1.000", "1.000", "1.000"),
}


def error_table(outcomes):
    """The paper's Table 1: mean absolute errors, as shares of the baseline's."""
    shares = [o.errors / o.errors["Baseline linear"].mean() for o in outcomes]
    return _beside([share.apply(_with_error).to_dict() for share in shares], PAPER_ERRORS)


PAPER_CHOICES = {
    "right pathway prior": ("85%", "96%", "99%"),
    "median λ when right": ("3.5", "-5", None),
    "MRF: right sign": (None, "41%", "90%"),
    "MRF: λ = -5": ("86%", None, None),
    "many pathways only: λ = 0": (None, "95%", None),
}


def choice_table(outcomes):
    """What empirical Bayes chose."""
    ours = []
    for outcome in outcomes:
        chosen, far = outcome.choices, outcome.simulation.far_apart
        right = chosen.eval("source == 'distance' and strength > 0" if far else "strength < 0")
        figures = [
            f"{right.mean():.1%}",
            f"{chosen['strength'][right].median():.1f}",
            f"{(chosen['MRF'] < 0 if far else chosen['MRF'] > 0).mean():.1%}",
            f"{np.isclose(chosen['MRF'], -5).mean():.1%}",
            f"{np.isclose(chosen['many pathways'], 0).mean():.1%}"
            if "many pathways" in chosen
            else None,
        ]
        ours.append(dict(zip(PAPER_CHOICES, figures, strict=True)))
    return _beside(ours, PAPER_CHOICES)


def sensitivity(repeats):
    """Simulation 1's inclusion probabilities as in the paper, and under its three changes.

    The sampler keeps the source and strength that empirical Bayes chose under the size limit,
    so that only the limit differs.
    """
    rows = []
    for repeat in range(repeats):
        y, train, _ = SIMULATIONS[0].data(repeat)
        usual, larger, wider = (
            bs.exact(hill_model(y, train, True, pathway_scores(limit), size), progressbar=False)
            for size, limit in ((4, 5.0), (5, 5.0), (4, 10.0))
        )
        best = usual.knowledge["chosen"].argmax()
        fixed = replace(pathway_scores()[best], strength=usual.knowledge["strength"].iloc[best])
        model = hill_model(y, train, True, fixed, max_size=None)
        free = bs.sample(model, cores=1, random_seed=repeat, progressbar=False)
        fits = {"usual": usual, "size ≤ 5": larger, "MCMC, any size": free, "|λ| ≤ 10": wider}
        rows.append(pd.DataFrame({name: post.pip for name, post in fits.items()}))
    return pd.concat(rows, keys=range(repeats))


def plot_sensitivity(pips):
    """The paper's Figure 4."""
    _, axes = plt.subplots(1, 3, figsize=(12, 4.2), sharey=True, layout="constrained")
    for ax, change in zip(axes, pips.columns[1:], strict=True):
        gap = (pips[change] - pips["usual"]).abs()
        ax.axline((0, 0), slope=1, color="0.7")
        ax.plot(pips["usual"], pips[change], ".", alpha=0.5)
        ax.set(xlabel="size ≤ 4, |λ| ≤ 5", ylabel=change)
        ax.set_title(f"difference: mean {gap.mean():.3f}, largest {gap.max():.3f}", fontsize=10)
    return axes
