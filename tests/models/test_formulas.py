"""`Model.from_formula` builds the model that one would write out by hand."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from with_terms import blocks, inclusion, linear, subsets, table

import bayesieve as bs
from bayesieve.models.formulas.syntax import Formula

X, Y = table()
DATA = X.drop(columns="dose2").assign(y=Y)
SITES = DATA.assign(site=list("ABC") * 30, years=np.linspace(1, 3, 90))


def fit(formula, data=DATA, **options):
    return bs.exact(bs.Model.from_formula(formula, data, **options), precision=0.02)


@pytest.mark.parametrize(
    ("formula", "always", "names"),
    [
        ("y ~ .", (), "x stage grade dose sex"),
        ("y ~ . - grade - sex", "x", "stage dose"),
        ("y ~ x * sex + log(dose)", (), "x sex log(dose) x:sex"),
        ("y ~ (x + sex + dose)^2", ["x", "sex"], "dose x:sex x:dose sex:dose"),
        ("y ~ stage + x * sex", "x:sex", "stage"),
        ("log(dose) ~ . - y + I(x^2)", "sex + grade", "x stage I(x**2)"),
    ],
)
def test_the_candidates(formula, always, names):
    model = bs.Model.from_formula(formula, DATA, always=always)
    assert [name.replace(" ", "") for name in model.columns] == names.split()


def test_it_is_the_model_written_by_hand():
    found = fit("y ~ stage + x + poly(dose, 2) + (1 | site)", SITES, always="sex")
    block = {"curve": ["dose", "dose2"]}
    own = X[["stage", "x", "dose", "dose2"]]
    by_hand = bs.exact(bs.Model(own, Y, SITES["site"], covariates=X[["sex"]], terms=block))
    assert np.allclose(found.pip, by_hand.pip)
    expected = by_hand.predict(own[:4], SITES["site"][:4], X[["sex"]][:4])
    assert np.allclose(found.predict(SITES[:4].drop(columns="y")), expected)
    assert found.effects().loc["sex[m]", "pip"] == 1


def test_an_interaction_needs_its_main_effects():
    coded = blocks(X)
    columns = {name: coded[name] for name in ("x", "stage")}
    columns["x:stage"] = coded["stage"].mul(X["x"], axis=0)
    y = Y + 0.8 * X["x"] * (X["stage"] == "II")

    def log_prior(subset):
        return -np.inf if "x:stage" in subset and len(subset) < 3 else 0

    weights, logs, _ = linear(columns, y, 30, log_prior)
    found = fit("y ~ x * stage", DATA.assign(y=y), g=30, prior=bs.Uniform())
    assert np.allclose(found.pip, inclusion(list(columns), weights))
    allowed = np.isfinite(list(map(log_prior, subsets(list(columns)))))
    assert found.log_evidence == pytest.approx(logsumexp(logs[allowed]) - np.log(5))
    free = fit("y ~ x * stage", DATA.assign(y=y), heredity=False).top_models(8)
    assert ("x:stage",) in list(free["columns"])


@pytest.mark.parametrize("heredity", [True, False])
@pytest.mark.parametrize("factor", ["C(stage, Treatment('III'))", "C(stage, Sum)"])
def test_the_coding_changes_no_probability(factor, heredity):
    one, other = (fit(f"y ~ {name} * x + sex * x", heredity=heredity) for name in ("stage", factor))
    assert np.allclose(one.pip, other.pip) and np.allclose(one.predict(DATA), other.predict(DATA))


def test_an_empty_cell_does_not_shut_out_the_interaction():
    data = DATA[(DATA["stage"] != "II") | (DATA["sex"] == "f")]
    data = data.assign(y=data["y"] + 4.0 * ((data["stage"] == "III") & (data["sex"] == "m")))
    assert fit("y ~ stage * sex", data).pip["stage:sex"] > 0.99


@pytest.mark.parametrize("spline", ["bs(dose, df=5)", "cr(dose, df=4)", "poly(dose, 3)"])
def test_new_rows_get_the_training_knots(spline):
    data = DATA.assign(y=np.sin(2 * DATA["dose"]) + 0.02 * Y)
    post = fit(f"y ~ {spline} + scale(x)", data)
    assert np.allclose(post.predict(data[:3]), post.predict(data)[:3])
    new = pd.DataFrame({"dose": [1.5, 2.5], "x": 0})
    assert np.allclose(post.predict(new), np.sin(2 * new["dose"]), atol=0.08)


@pytest.mark.parametrize(
    ("spline", "expected"),
    [
        ("ns(x, df=3)", [-0.085329053, 0.355399453, -0.568490293, -0.687445121]),
        ("bs(x, df=5)", [17.326884652, 0.389497945, -0.928380022, -0.126587006]),
    ],
)
def test_splines_are_those_of_r(spline, expected):
    """`expected` is predict(lm(y ~ spline), new), and so large a g gives least squares."""
    data = {"x": [1, 1, 1, 2, 2, 3, 5, 8, 13, 21, 34, 55], "y": np.sin(np.arange(1, 13))}
    post = fit(f"y ~ {spline}", data, g=1e8, prior=bs.FixedSize(1))
    with warnings.catch_warnings(action="ignore", category=bs.BayesieveWarning):
        assert np.allclose(post.predict(pd.DataFrame({"x": [0, 4, 30, 60]})), expected)


def test_a_curve_far_beyond_its_range_is_a_warning():
    with pytest.warns(bs.BayesieveWarning, match=r"bs\(\), was fitted from 1"):
        fit("y ~ x + bs(dose, df=4)").predict(DATA[:1].assign(dose=3.6))


def test_random_slopes_and_an_offset():
    counts = SITES.assign(y=table("poisson")[1])
    formula = "y ~ . - grade + offset(log(years)) + (1 + x | site)"
    model = bs.Model.from_formula(formula, counts, family="poisson")
    assert list(model.columns) == ["x", "stage", "dose", "sex"]
    assert np.allclose(model.offset, np.log(counts["years"]))
    assert [(f.name, f.terms) for f in model.factors] == [("site", ("intercept", "x"))]
    rows = model.design.new_rows(counts[:2].assign(site=["B", "new"], years=np.e))
    assert rows.factors[0].codes.tolist() == [1, -1] and np.allclose(rows.offset, 1)
    assert np.allclose(rows.factors[0].design[:, 1], counts["x"][:2])
    (by_sex,) = bs.Model.from_formula("y ~ x + (1 + I(sex == 'm') | site)", SITES).factors
    assert np.array_equal(by_sex.design[:, 1], SITES["sex"] == "m")


@pytest.mark.parametrize("left", ["time + event", "Surv(time, event)", "Surv(time, event == 1)"])
def test_survival_times(left):
    times = table("cox")[1]
    model = bs.Model.from_formula(f"{left} ~ .", X.join(times), family="cox")
    assert list(model.columns) == list(X)
    assert np.array_equal(model.response, bs.Model(X, times, family="cox").response)


def test_folds_learn_their_own_knots():
    formula, folds = "y ~ bs(dose, df=4) + stage + offset(years) + (1 | site)", np.arange(90) % 2
    model = bs.Model.from_formula(formula, SITES, always="sex")
    checked = bs.cross_validate(model, folds, engine="exact").predictions["mean"]
    expected = fit(formula, SITES[folds == 0], always="sex").predict(SITES[folds == 1])
    assert np.allclose(checked[folds == 1], expected)


def test_a_saved_result_predicts_from_a_table(tmp_path):
    data = SITES.rename(columns={"x": "body mass"})
    formula = "y ~ `body mass` * sex + bs(dose, df=4) + offset(years) + (1 | site)"
    post = fit(formula, data, always="stage")
    post.save(tmp_path / "result.nc")
    opened = bs.load(tmp_path / "result.nc")
    pd.testing.assert_series_equal(opened.pip, post.pip)
    pd.testing.assert_series_equal(opened.predict(data[:5]), post.predict(data[:5]))
    with pytest.warns(bs.BayesieveWarning, match="no column 'site'"):
        opened.predict(data.drop(columns="site"))


CODE = [
    "open('ran', 'w')",
    "I(__import__('pathlib').Path('ran').touch())",
    "{open('ran', 'w')}",
    "I(x.tofile('ran'))",
    "np.save('ran', x)",
    "bs(x, df=open('ran', 'w'))",
    "I([open('ran', 'w') for _ in x])",
]


@pytest.mark.parametrize("code", CODE)
def test_a_formula_runs_no_code(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for formula in (f"y ~ x + {code}", f"{code} ~ x", f"y ~ x + offset({code})"):
        with pytest.raises(bs.InputError):
            bs.Model.from_formula(formula, DATA)
    assert not Path("ran").exists()


def test_nor_does_one_in_a_saved_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    post = fit("y ~ x")
    monkeypatch.setattr(bs.Model, "terms", Formula(f"y ~ x + {CODE[0]}"))
    post.save("altered.nc")
    with pytest.raises(bs.InputError, match="cannot call open"):
        bs.load("altered.nc")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("x + dose", {}, "has the form"),
        ("y ~ x + doze", {}, "'doze', which the data lack"),
        ("y ~ . - doze", {}, "'doze', which the data lack"),
        ("y ~ x + y", {}, "on both sides"),
        ("y ~ log(x)", {}, r"missing or infinite values in column 'log\(x\)'"),
        ("y ~ log(stage)", {}, "stage holds labels"),
        ("y ~ x + (0 + x | sex)", {}, r"Write \(1 \+ x \| group\)"),
        ("y ~ x + (1 + sex | stage)", {}, r"write I\(sex == 'm'\)"),
        ("y ~ x + 1 | sex", {}, "its own brackets"),
        ("y ~ x", {"always": "x"}, "leaves no term"),
        ("y ~ x", {"always": "doze"}, "doze"),
        ("y ~ x", {"covariates": X["dose"]}, "use always="),
        ("y ~ x", {"family": "cox"}, "y must be 2 columns"),
    ],
)
def test_mistakes_are_named(formula, options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.Model.from_formula(formula, DATA, **options)


# summary(glmer(use ~ livch + urban + age + I(age^2) + (1 | district), family = binomial, nAGQ = 9))
LME4 = pd.DataFrame(
    {
        "livch[1]": (0.81516, 0.16335),
        "livch[2]": (0.91654, 0.18651),
        "livch[3+]": (0.91538, 0.18749),
        "urban": (0.69672, 0.12096),
        "I(age ** 2)": (-0.0045632, 0.00073026),
    },
    ["estimate", "error"],
).T


@pytest.mark.slow
def test_the_odds_ratios_of_lme4():
    women = pd.read_csv(Path(__file__).parents[1] / "data/contraception.csv")
    formula = "use ~ livch + urban + age + I(age^2) + (1 | district)"
    post = bs.sample(bs.Model.from_formula(formula, women, family="logit"), random_seed=0)
    assert post.info["stopped"] == "precision"
    assert set(post.pip.index[post.pip > 0.99]) == {"livch", "urban", "I(age ** 2)"}
    logs = np.log(post.effects(ratios=True).loc[LME4.index])
    assert ((logs["mean"] - LME4["estimate"]).abs() < 0.5 * LME4["error"]).all()
    assert np.allclose(logs["upper"] - logs["lower"], 2 * 1.96 * LME4["error"], rtol=0.2)
