"""`post.pathways()` against sums over every subset."""

import itertools

import numpy as np
import pytest
import simulate

import bayesieve as bs

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")

SETS = {"large": list("bdef"), "one": ["A"], "pair": ["c", "d", "hidden"], "none": ["hidden"]}
MEMBERS = {"large": set("bdef"), "one": {"a"}, "pair": {"c", "d"}}
CASES = {
    "beta-binomial": {},
    "fixed size": {"prior": bs.FixedSize(2)},
    "per column": {"prior": bs.Bernoulli(np.linspace(0.05, 0.5, 7), max_size=4)},
    "network": {"prior": bs.Bernoulli(0.2), "knowledge": bs.MRF(simulate.GRAPH, strength=0.7)},
    "averaged": {"knowledge": [bs.MRF(simulate.GRAPH), bs.PathwayCount(simulate.PATHWAYS)]},
}


def model(**how):
    """With a constant column, which no prior can select."""
    X, y, _ = simulate.problem()
    return bs.Linear(X.assign(constant=1.0), y, **how)


def by_summing(post):
    models = post.top_models(2**7)
    return [
        models["probability"][[bool(members & set(held)) for held in models["columns"]]].sum()
        for members in MEMBERS.values()
    ]


@pytest.mark.parametrize("case", CASES)
def test_exact_probabilities_are_sums_over_subsets(case):
    fitted = model(**CASES[case])
    post = bs.exact(fitted)
    table = post.pathways(SETS)
    assert table.index[-1] == "none" and table.loc["none", ["size", "posterior"]].eq(0).all()
    table = table.loc[list(MEMBERS)]
    # With g near 0 the data say nothing, so the posterior is the prior.
    prior = np.array(by_summing(bs.exact(fitted.replace(g=1e-9))))
    posterior = np.array(by_summing(post))
    np.testing.assert_allclose(table["prior"], prior, atol=1e-6)
    np.testing.assert_allclose(table["posterior"], posterior, atol=1e-9)
    factors = posterior / (1 - posterior) * (1 - prior) / prior
    np.testing.assert_allclose(table["bayes_factor"], factors, rtol=1e-4)


@pytest.mark.parametrize(
    "case", ["beta-binomial", *(pytest.param(c, marks=pytest.mark.slow) for c in list(CASES)[2:])]
)
def test_the_sampler_agrees(case):
    fitted = model(**CASES[case])
    exact = bs.exact(fitted).pathways(SETS).loc[list(MEMBERS)]
    post = bs.sample(fitted, 2000, cores=1, random_seed=1, progressbar=False)
    table = post.pathways(SETS).loc[list(MEMBERS)]
    of_constants = 0.01 if case == "averaged" else 1e-9  # which the sampler estimates
    for name, error in (("prior", "prior_mcse"), ("posterior", "mcse")):
        assert ((table[name] - exact[name]).abs() < 4 * table[error] + of_constants).all()


def test_by_chance_is_the_mean_over_all_sets_of_that_size():
    pairs = {pair: pair for pair in itertools.combinations(simulate.NAMES, 2)}
    table = bs.exact(model()).pathways(pairs)
    np.testing.assert_allclose(table["by_chance"], table["posterior"].mean())


def test_a_large_set_does_not_win_by_its_size():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 200))
    post = bs.exact(bs.Linear(X, X[:, 0] + rng.normal(size=60), prior=bs.Uniform(2)))
    table = post.pathways({"large": range(150), "small": [0, 1], "noise": range(1, 200)})
    assert table.index.tolist() == ["small", "large", "noise"]
    assert table.loc["small", "leading"] == 0 and table.loc["noise", "bayes_factor"] < 1


def test_a_set_that_every_draw_holds_has_a_lower_bound():
    X, y, _ = simulate.problem()
    fitted = bs.Linear(X, y + 5 * X["a"])
    post = bs.sample(fitted, 300, cores=1, random_seed=1, progressbar=False)
    found, exact = (one.pathways(SETS).loc["one"] for one in (post, bs.exact(fitted)))
    assert found["at_least"] and 10 < found["bayes_factor"] < exact["bayes_factor"]


def test_the_sets_are_the_models_own_unless_given():
    post = bs.exact(model(knowledge=bs.PathwayCount(simulate.PATHWAYS)))
    assert post.pathways().equals(post.pathways(simulate.PATHWAYS))
    with pytest.raises(bs.InputError, match="matches 0 of"):
        post.pathways({"entrez": [2099]})
    with pytest.raises(bs.InputError, match="must map each name"):
        post.pathways(["a", "b"])
    with pytest.raises(bs.InputError, match="has no pathways"):
        bs.exact(model()).pathways()
