"""`bs.sensitivity` against enumeration under each prior."""

import every_family
import numpy as np
import pandas as pd
import pytest
import simulate

import bayesieve as bs

QUIET = {"cores": 1, "random_seed": 1, "progressbar": False}


def enumerated(model, found):
    fits = {
        name: bs.exact(model.replace(prior=row["prior"], g=row["g"]), precision=0.002).pip
        for name, row in found.settings.iterrows()
    }
    return pd.DataFrame(fits).loc[found.pip.index]


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"prior": bs.Uniform(3), "g": 30},
        {"prior": bs.FixedSize(2)},
        {"prior": bs.Bernoulli(np.linspace(0.1, 0.4, 6))},
        {"knowledge": bs.MRF(simulate.GRAPH)},
        {"knowledge": bs.MRF(simulate.GRAPH, strength=1)},
    ],
)
def test_an_exact_result_stays_exact(arguments):
    model = bs.Linear(*simulate.problem()[:2], **arguments)
    found = bs.sensitivity(bs.exact(model), **QUIET)
    assert len(found.settings) >= 7
    np.testing.assert_allclose(found.pip, enumerated(model, found), atol=1e-9)
    for name, prior in found.settings["prior"].filter(like="size").items():
        assert prior.bind(model.columns).mean_size() == pytest.approx(float(name.split()[1]))


@pytest.mark.parametrize(("family", "g"), [("gaussian", None), ("gaussian", 30), ("logit", 30)])
@pytest.mark.quick("gaussian-None")
def test_reweighted_draws_match_enumeration(family, g):
    X, y, _ = simulate.problem(binary=family == "logit")
    model = bs.Model(X.iloc[:, :4], y, family=family, g=g)
    post = bs.sample(model, 4000, **QUIET)
    found = bs.sensitivity(post, [1, 3], [0.02, 10, 60, 1e6], draws=2000, **QUIET)
    methods = found.settings["method"]
    assert methods["g = 0.02"] == "refitted"
    assert (methods[["size 1", "size 3", "g = 60"]] == "reweighted").all()
    exact = enumerated(model, found)
    allowed = 4 * found.mcse + 0.004
    assert ((found.pip - exact).abs() < allowed).all(axis=None)
    unweighted = exact.sub(post.pip[exact.index], axis=0).abs() > allowed
    assert unweighted["size 1"].any() and unweighted["g = 10"].any()


def test_a_finding_that_the_prior_decides_is_not_stable():
    X, y, _ = simulate.problem()
    post = bs.exact(bs.Linear(X, y + 3 * X["f"]))
    summary = bs.sensitivity(post, [1, 5.9], [], **QUIET).summary()
    assert summary.loc["f", "stable"] and not summary["stable"].all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sizes": [9]}, "between 0 and 6"),
        ({"sizes": 3}, "takes a list"),
        ({"g": ["large"]}, "must be one of"),
        ({"draws": 100}, "no use for 'draws'"),
    ],
)
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises(bs.InputError, match=message):
        bs.sensitivity(bs.exact(bs.Linear(*simulate.problem()[:2])), **arguments)


def test_a_term_in_every_draw_is_not_taken_to_stay_there():
    rng = np.random.default_rng(0)
    site = pd.Series(np.arange(180) % 9).astype("category")
    y = 0.65 * (site.cat.codes % 3) + rng.normal(size=180)
    model = bs.Linear(site.to_frame("site"), y, g=30)
    post = bs.sample(model, 500, **QUIET)
    found = bs.sensitivity(post, [1e-10], [1e6], draws=500, **QUIET)
    exact = enumerated(model, found)
    assert post.pip["site"] == 1 and (exact.iloc[0, 1:] < 0.9).all()
    np.testing.assert_allclose(found.pip, exact, atol=0.1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")
@pytest.mark.parametrize("family", every_family.NAMES)
def test_reweighting_holds_in_every_family_with_weights_an_offset_and_a_term(family):
    model = every_family.model(family, 30, extras=True, terms={"pair": ["twin", "b"]}, g=20)
    found = bs.sensitivity(bs.sample(model, 3000, **QUIET), [0.5], [12], **QUIET)
    assert (found.settings["method"][1:] == "reweighted").all()
    assert ((found.pip - enumerated(model, found)).abs() < 4 * found.mcse + 0.004).all(axis=None)
