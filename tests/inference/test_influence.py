import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
import one_row
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesieve as bs
from bayesieve.cli import main
from bayesieve.inference.results.draws import Draws
from bayesieve.inference.results.subset_fit import SubsetFitter

pytestmark = pytest.mark.filterwarnings("ignore:These columns are constant")

RESTS = "rests on one row"


def quietly(model, engine=bs.exact, **how):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bs.BayesieveWarning)
        return engine(model, progressbar=False, **how)


def planted(n=80):
    """'real' has an effect. 'rare' has none, but one of its two carriers is an outlier."""
    rng = np.random.default_rng(0)
    rows = [f"s{i}" for i in range(n)]
    X = pd.DataFrame(rng.normal(size=(n, 4)), rows, ["real", "a", "b", "c"])
    X["rare"] = X.index.isin(["s3", "s4"]) * 1.0
    y = 1.5 * X["real"] + rng.normal(size=n)
    y["s3"] += 14
    known = np.column_stack([np.ones(n), X["real"], X["rare"], y])
    for name in "abc":  # so that chance favours none of them
        X[name] -= known @ np.linalg.lstsq(known, X[name])[0]
    return X, y


def assert_left_out(post, fragile, kept=("real",)):
    """`fragile` maps each column to its row."""
    assert (post.pip[list(fragile)] > 0.9).all()
    for found in (post.select(), post.select(fdr=0.1)):
        assert set(found.index) == set(kept)
    assert set(post.credible_sets()["columns"]) == {(column,) for column in kept}
    for column, row in fragile.items():
        assert any(repr(column) in text and f"{RESTS}, {row!r}" in text for text in post.warnings)


def test_the_fit_names_the_column_the_row_and_the_remedy():
    with pytest.warns(bs.BayesieveWarning, match=f"'rare' {RESTS}, 's3'.*transform"):
        post = bs.exact(bs.Linear(*planted()), progressbar=False)
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # once is enough
        assert_left_out(post, {"rare": "s3"})


def test_the_sampler_leaves_it_out_too():
    post = quietly(bs.Linear(*planted()), bs.sample, draws=300, cores=1, random_seed=0)
    assert_left_out(post, {"rare": "s3"})


@pytest.mark.parametrize(
    "how",
    [
        {"g": "n"},
        {"g": "hyper-g"},
        {"prior": bs.FixedSize(2)},
        {"prior": bs.Uniform()},
        {"covariates": np.arange(80.0)},
        {"covariates": np.arange(80) == 4},  # it leaves 'rare' one carrier
        {"groups": np.arange(80) % 8},
    ],
    ids=lambda how: next(iter(how)),
)
def test_under_any_model(how):
    assert_left_out(quietly(bs.Linear(*planted(), **how)), {"rare": "s3"})


def test_with_interactions():
    X, y = planted()
    y += 2 * X["real"] * X["a"]
    post = quietly(bs.Linear(X, y, interactions=True, prior=bs.Bernoulli(0.05, max_size=3)))
    assert_left_out(post, {"rare": "s3"}, ["real", "a"])


@pytest.mark.parametrize("family", ["probit", "logit"])
def test_one_mislabelled_row_makes_no_finding(family):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"real": rng.normal(size=300), "rare": np.arange(300) == 7}, dtype=float)
    X.loc[7, "real"] = -4
    y = (3 * X["real"] + rng.normal(size=300) > 0) | (X.index == 7)
    assert_left_out(quietly(bs.Model(X, y, family=family), precision=0.01), {"rare": 7})


def test_several_at_once():
    X, y = planted()
    X["other"] = X.index.isin(["s10", "s11"]) * 1.0
    y["s10"] -= 14
    assert_left_out(quietly(bs.Linear(X, y)), {"rare": "s3", "other": "s10"})


def test_twins_that_share_such_a_finding_are_no_credible_set():
    X, y = planted()
    for name in ("twin", "triplet"):
        X[name] = X["rare"]
    post = quietly(bs.Linear(X, y))
    assert post.pip[["rare", "twin", "triplet"]].tolist() == pytest.approx([1 / 3] * 3, abs=0.01)
    assert post.credible_sets()["columns"].tolist() == [("real",)]
    assert all(repr(name) in post.warnings[-1] for name in ("rare", "twin", "triplet"))


def test_a_column_that_is_left_out_makes_no_room_for_another():
    post = quietly(bs.Linear(*planted()))
    best = post.pip[["a", "b", "c"]].max()
    fdr = (1 - best) / 2.5  # enough for a list of three, but not of two
    assert post.select(fdr=fdr).index.tolist() == ["real"]


def test_a_rare_column_stays_if_its_other_carriers_agree():
    X, y = planted()
    y["s4"] += 12
    post = quietly(bs.Linear(X, y))
    assert set(post.select().index) == {"real", "rare"}
    assert not post.warnings


def test_a_borderline_finding_that_dips_stays():
    dipped = 0
    for seed in range(40):
        model, _ = one_row.gaussian(50, 8, 2.7, None)(np.random.default_rng(seed))
        model = model.replace(g="n")
        post = quietly(model)
        assert post.select().index.tolist() == post.pip[post.pip > 0.5].nlargest(8).index.tolist()
        if post.pip[0] > 0.5:
            rest = model.X.index != (model.X[0] * model.y).idxmax()
            dipped += quietly(model.replace(X=model.X[rest], y=model.y[rest])).pip[0] < 0.5
    assert dipped >= 3


def test_nothing_is_fitted_without_a_finding(monkeypatch):
    monkeypatch.setattr("bayesieve.inference.results.posterior.Influence", None)
    rng = np.random.default_rng(0)
    post = quietly(one_row.linear(rng.normal(size=(100, 50)), rng.normal(size=100)))
    assert post.select(fdr=0.1).empty
    assert post.credible_sets().empty


def test_the_check_makes_no_second_pass(monkeypatch):
    monkeypatch.setattr("bayesieve.inference.enumeration.result.Revisit", None)
    assert quietly(bs.Linear(*planted())).select().index.tolist() == ["real"]


def test_a_saved_result_keeps_the_warning(tmp_path):
    quietly(bs.Linear(*planted())).save(tmp_path / "post.nc")
    with pytest.warns(bs.BayesieveWarning, match=RESTS):
        assert_left_out(bs.load(tmp_path / "post.nc"), {"rare": "s3"})


def test_a_result_from_before_the_check_warns_when_it_leaves_a_column_out():
    post = replace(quietly(bs.Linear(*planted())), warnings=())
    with pytest.warns(bs.BayesieveWarning, match=f"'rare' {RESTS}, 's3'"):
        assert post.select().index.tolist() == ["real"]


def test_the_command_line_and_its_report(tmp_path):
    X, y = planted()
    X.assign(y=y).rename_axis("id").to_csv(tmp_path / "data.csv")
    main(["fit", str(tmp_path / "data.csv"), "--response", "y", "--output", str(tmp_path / "out")])
    table = pd.read_csv(tmp_path / "out" / "summary.csv", index_col="column")
    assert table.index[table["selected"]].tolist() == ["real"]
    page = (tmp_path / "out" / "report.html").read_text()
    assert RESTS in page
    assert '<tr class="selected"><th scope="row">real' in page
    assert '<tr><th scope="row">rare' in page


def test_a_report_says_why_its_list_is_empty(tmp_path):
    X, y = planted()
    bs.write_report(quietly(bs.Linear(X.drop(columns="real"), y)), tmp_path / "page.html")
    assert "<b>rare</b>, each rest on one row" in (tmp_path / "page.html").read_text()


def test_it_loads_neither_numba_nor_pymc():
    code = (
        "import sys, numpy as np, bayesieve as bs\n"
        "y = np.append(30, np.sin(np.arange(39)))\n"
        "post = bs.exact(bs.Linear(np.eye(40)[:, :3], y, groups=np.arange(40) % 4))\n"
        "assert post.pip[0] > 0.9 and post.select().empty\n"
        "assert not {'numba', 'pymc'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def held(g, covariance=(), sigma=1.0):
    """One draw, for the parameters that a fitter holds fixed."""
    none = np.empty((1, 0))
    effects = np.zeros((1, 12))
    covariance = np.reshape(covariance, (1, -1))
    return Draws(none, none, none, effects, covariance, np.array([sigma]), np.array([g]), none)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([None, 0, 17]), st.floats(0.1, 10))
def test_the_evidence_is_that_of_the_marginal_normal(seed, without, sigma):
    rng = np.random.default_rng(seed)
    X, W, slope, y = rng.normal(size=(30, 3)), *rng.normal(size=(3, 30))
    level, A = np.arange(30) % 6, np.array([[0.8, 0.3], [0.3, 0.5]])
    model = bs.Linear(X, y, covariates=W, groups=bs.RandomEffect(level, slopes=slope))
    fitter, kept = SubsetFitter(model, held(20.0, A, sigma)), np.arange(30) != without
    fixed, terms = np.column_stack([np.ones(30), W]), np.column_stack([np.ones(30), slope])

    def literal(subset):
        columns = X[:, subset] - fixed @ np.linalg.lstsq(fixed, X[:, subset])[0]
        covariance = np.eye(30) + 20 * columns @ np.linalg.pinv(columns)
        covariance += (level[:, None] == level) * (terms @ A @ terms.T)
        contrasts = np.linalg.svd(fixed[kept])[0][:, 2:]
        V, z = contrasts.T @ covariance[np.ix_(kept, kept)] @ contrasts, y[kept] @ contrasts
        return -np.linalg.slogdet(V)[1] / 2 - len(z) / 2 * np.log(z @ np.linalg.solve(V, z))

    larger, smaller = (fitter.fit(np.array(s), without).log_evidence for s in ([0, 2], [2]))
    assert larger - smaller == pytest.approx(literal([0, 2]) - literal([2]), abs=1e-5)


@pytest.mark.parametrize("family", ["probit", "logit"])
def test_laplace_is_close_to_the_enumerated_bayes_factor(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 1))
    y = 0.3 * x[:, 0] + rng.normal(size=150) > 0
    model = bs.Model(x, y, family=family, g=50, prior=bs.Bernoulli(0.5))
    pip, fitter = quietly(model).pip[0], SubsetFitter(model, held(50.0))
    found = fitter.fit(np.array([0])).log_evidence - fitter.fit(np.array([], int)).log_evidence
    assert found == pytest.approx(np.log(pip / (1 - pip)), abs=0.05)


def measured(make, repeats):
    """The means of select(fdr=0.1), by probabilities alone and with the check."""
    rows = []
    for seed in range(repeats):
        model, truth = make(np.random.default_rng(seed))
        post = quietly(model)
        ranked = post.pip.sort_values(ascending=False)
        plain = ranked[(1 - ranked).expanding().mean() <= 0.1]
        for name, chosen in (("plain", plain), ("checked", post.select(fdr=0.1))):
            true = chosen.index.isin(truth)
            power, false = true.sum() / max(len(truth), 1), (~true).sum() / max(len(true), 1)
            rows.append({"list": name, "power": power, "false": false})
    return pd.DataFrame(rows).groupby("list").mean()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")
@pytest.mark.parametrize("name", one_row.UNRELATED | one_row.GAUSSIAN | one_row.RARE)
def test_false_lists_are_rare_and_power_is_kept(name):
    found = measured((one_row.UNRELATED | one_row.GAUSSIAN | one_row.RARE)[name], 300)
    print(f"\n{name}: {found.round(3).to_dict()}")
    assert found.loc["checked", "false"] <= 0.1
    lost = found.loc["plain", "power"] - found.loc["checked", "power"]
    if name in one_row.UNRELATED:
        assert found.loc["checked", "false"] < found.loc["plain", "false"] / 2
    elif name in one_row.GAUSSIAN or name == "10 carriers":
        assert lost <= 0.01
