import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bayesieve as bs

NAMES = [r"$\frac{$", "_hidden", "x" * 200, "d", "e"]
PLOTS = ["inclusion", "best_models", "sizes", "evidence", "network", "convergence"]
PLOTS += ["effects", "shared_signal", "predictive"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def model(names=NAMES, noise=1.0, strength=(-1, 1), **how):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(40, len(names))), columns=names)
    y = X.iloc[:, 0] + 0.3 * X.iloc[:, -1] + noise * rng.normal(size=40)
    knowledge = bs.MRF(nx.path_graph(names[:50]), strength=strength, name="$^$")
    return bs.Linear(X, y, knowledge=knowledge, **how)


@pytest.fixture(scope="module")
def post():
    return bs.exact(model(), progressbar=False)


CASES = {
    "one column": lambda: bs.exact(model([0]), progressbar=False),
    "all mass on one model": lambda: bs.exact(
        model(noise=1e-6, prior=bs.FixedSize(2), g=1e12, strength=0.5), progressbar=False
    ),
    "sampled": lambda: bs.sample(
        model(strength=0.5), draws=400, tune=100, cores=1, random_seed=1, progressbar=False
    ),
}


@pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")
@pytest.mark.parametrize("case", CASES)
def test_every_plot_draws_on_the_axes_it_is_given(case):
    post = CASES[case]()
    for name in PLOTS:
        ax = plt.subplots()[1]
        assert getattr(bs.plots, name)(post, ax=ax) is ax and ax.has_data()
        ax.figure.canvas.draw()  # a name read as a formula would raise here


@pytest.mark.filterwarnings("ignore:.*matches only")
def test_inclusion_shows_the_leading_probabilities_of_20000_columns():
    post = bs.exact(
        model(list(range(20_000)), prior=bs.FixedSize(1)).without_knowledge(), progressbar=False
    )
    ax, leading = bs.plots.inclusion(post), post.pip.nlargest(20)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(map(str, leading.index))
    np.testing.assert_allclose(ax.lines[0].get_xdata().astype(float), leading)
    assert "19,980" in ax.get_title("left")


def test_priors_side_by_side_are_matched_by_name(post):
    other = bs.exact(post.model.replace(X=post.model.X.iloc[:, ::-1]), progressbar=False)
    ax = bs.plots.inclusion_by_prior({"_first": post, "$^$": other})
    first, second = (dots.lines[0].get_xdata().astype(float) for dots in ax.containers)
    np.testing.assert_allclose(first, second, atol=1e-6)
    assert len(ax.get_legend().get_texts()) == 2
    ax.figure.canvas.draw()


def test_the_image_holds_the_best_models(post):
    cells = bs.plots.best_models(post, count=4).collections[0].get_array()
    assert cells.sum(axis=0).tolist() == post.top_models(4)["size"].tolist()


def test_the_network_is_coloured_by_probability(post):
    ax = bs.plots.network(post, nx.Graph([("D", "E"), ("E", "unmeasured")]))
    np.testing.assert_allclose(ax.collections[0].get_array(), post.pip[["d", "e"]].nlargest(2))
    assert len(ax.lines) == 1


def test_plots_of_knowledge_say_when_there_is_none(post):
    plain = bs.exact(post.model.without_knowledge(), progressbar=False)
    for plot in (bs.plots.network, bs.plots.evidence):
        with pytest.raises(bs.InputError, match="knowledge"):
            plot(plain)


def test_the_comparison_names_the_columns_that_disagree():
    columns = {"mcmc": [0.5, 0.9], "exact": [0.5, 0.2], "mcse": [0.01, 0.01], "z": [0, 70]}
    ax = bs.plots.comparison(pd.DataFrame(columns, ["near", "far"]))
    assert [text.get_text() for text in ax.texts] == ["far"]


def test_the_forest_plot_shows_the_table_of_effects(post):
    ax, table = bs.plots.effects(post, top=3, level=0.8), post.effects(0.8).head(3)
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, table[["lower", "upper"]])
    np.testing.assert_allclose(ax.collections[1].get_offsets()[:, 0], table["mean"])


def test_the_pathway_plot_leaves_out_sets_without_a_member(post):
    sets = {"$": ["d"], "unmeasured": ["z"], "first": NAMES[:1]}
    ax = bs.plots.pathways(post, sets)
    np.testing.assert_allclose(ax.lines[1].get_xdata(), post.pip[[NAMES[0], "d"]])
    ax.figure.canvas.draw()


def test_the_sensitivity_plot_marks_the_fit(post):
    found = bs.sensitivity(post, [1], [10], progressbar=False)
    marks = [line for line in bs.plots.sensitivity(found).lines if line.get_marker() == "|"]
    np.testing.assert_allclose(marks[0].get_xdata(), found.summary()["pip"])
