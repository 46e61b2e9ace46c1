"""What random knowledge costs and right knowledge gains, with the best source and with the average.

Run: python benchmarks/knowledge.py
The weights of the average were chosen on other data: seeds 1,000 to 1,199, and repeats 10,000 to
10,199 of Hill et al.'s simulations.
"""

import sys
import warnings
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import bayesieve as bs

sys.path.append(str(Path(__file__).parents[1] / "notebooks"))
import hill_study

DATA_SETS, REPEATS = 400, 500
HARMFUL_SHIFT = 0.3
SLABS = {"learned g": None, "g = n": "n"}


def fits(model):
    """The inclusion probabilities without knowledge, and under each rule."""
    post = bs.exact(model, progressbar=False)
    best = post.knowledge.query("chosen").iloc[0]
    return {
        "none": post.with_strength(None).pip,
        "best": post.with_strength(best.name, best["strength"]).pip,
        "average": post.pip,
    }


def random_knowledge(seed):
    """35 samples of 16 columns with three modest effects; and knowledge that ignores them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(35, 16))
    y = X[:, :3] @ [0.5, 0.5, 0.4] + rng.normal(size=35)
    order, graph = rng.permutation(16).tolist(), nx.gnm_random_graph(16, 40, seed=seed)
    sources = {
        "PathwayCount": [bs.PathwayCount({start: order[start::4] for start in range(4)})],
        "PathwayDistance": [bs.PathwayDistance({"a": order[:8], "b": order[8:]}, graph)],
        "MRF": [bs.MRF(graph)],
    }
    return X, y, sources | {"all three": [source for [source] in sources.values()]}


def harm():
    """The percentage of data sets in which random knowledge moves some probability far."""
    rows = []
    for seed in range(DATA_SETS):
        X, y, knowledge = random_knowledge(seed)
        for slab, g in SLABS.items():
            for name, sources in knowledge.items():
                pips = fits(bs.Linear(X, y, g=g, knowledge=sources))
                none = pips.pop("none")
                moved = {rule: (pip - none).abs().max() for rule, pip in pips.items()}
                rows.append({"g": slab, "knowledge": name} | moved)
    shifts = pd.DataFrame(rows).set_index(["g", "knowledge"])
    return 100 * (shifts > HARMFUL_SHIFT).groupby(["g", "knowledge"], sort=False).mean()


def area(pip, true):
    """Under the ROC curve. A tie counts one half."""
    return (np.sign(np.subtract.outer(pip[true], pip[~true])).mean() + 1) / 2


def gain():
    """The mean AUC in Hill et al.'s simulations; and the standard error of each rule's gain."""
    rows = {}
    for slab, g in SLABS.items():
        for simulation in hill_study.SIMULATIONS:
            true, areas = hill_study.PROTEINS.isin(simulation.truth), []
            for repeat in range(REPEATS):
                y, train, _ = simulation.data(repeat)
                sources = hill_study.pathway_scores()
                model = hill_study.hill_model(y, train, simulation.interactions, sources)
                pips = fits(model.replace(g=g, knowledge_rule="average"))
                areas.append({rule: area(pip.to_numpy(), true) for rule, pip in pips.items()})
            found = pd.DataFrame(areas)
            errors = found[["best", "average"]].sub(found["none"], axis=0).sem()
            rows[slab, simulation.number] = pd.concat([found.mean(), errors.add_prefix("se, ")])
    return pd.DataFrame(rows).T.rename_axis(["g", "simulation"])


if __name__ == "__main__":
    warnings.simplefilter("ignore", bs.BayesieveWarning)
    print(f"Random knowledge: % of {DATA_SETS} data sets with a shift above {HARMFUL_SHIFT}")
    print(harm().to_string(float_format="{:.2f}".format))
    print(f"\nThe right pathways: AUC over {REPEATS} repeats")
    print(gain().to_string(float_format="{:.3f}".format))
