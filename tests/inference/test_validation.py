import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import bayesieve as bs
from bayesieve.inference.engines import resolve
from bayesieve.inference.validation import _assign
from bayesieve.models.families.binary import probability_scores

RNG = np.random.default_rng(0)
ROWS = pd.Index([f"s{i}" for i in range(36)])
X = pd.DataFrame(RNG.normal(size=(36, 5)), ROWS, list("abcde"))
STUDY = pd.Series(list("ABC") * 12, ROWS, name="study")
Y = 2 * X["a"] + 0.5 * X["b"] + RNG.normal(size=36)
LINEAR, PROBIT = bs.Linear(X, Y), bs.ProbitMixed(X, Y > 0, STUDY, prior=bs.FixedSize(1))


def validate(model, folds=3, **options):
    return bs.cross_validate(model, folds, progressbar=False, **({"random_seed": 1} | options))


def test_each_fold_is_a_whole_fit_of_its_own_empirical_bayes_included():
    site = pd.Series(list("uv") * 18, ROWS, name="site")
    knowledge = bs.PathwayCount({"P": list("ac"), "Q": list("bde")})

    def model(rows):
        return bs.Linear(X[rows], Y[rows], covariates=site[rows], knowledge=knowledge)

    found = validate(model(ROWS.notna()))
    for fold in range(3):
        held = found.predictions["fold"] == fold
        post = bs.exact(model(~held), progressbar=False)
        want = post.predict(X[held], covariates=site[held])
        np.testing.assert_allclose(found.predictions["mean"][held], want)
        np.testing.assert_allclose(found.pip[fold], post.pip)
        assert found.knowledge.loc[fold, "strength"] == post.knowledge["strength"].item()
    errors = Y - found.predictions["mean"]
    assert found.scores.to_dict() == pytest.approx(
        {"rmse": (errors**2).mean() ** 0.5, "mae": errors.abs().mean()}
    )
    assert found.stability.index[0] == "a"
    assert found.stability["selected"].to_dict() == (found.pip > 0.5).mean(axis=1).to_dict()


def test_a_samples_own_response_does_not_reach_its_prediction():
    small = bs.Linear(X[:12], Y[:12])
    changed = small.replace(y=Y[:12].mask(ROWS[:12] == "s4", 100))
    before, after = (validate(model, "loo").predictions["mean"] for model in (small, changed))
    assert before[before == after].index.tolist() == ["s4"]


def test_a_left_out_study_is_predicted_as_a_new_one():
    found, held = validate(PROBIT, "groups", engine="exact"), STUDY == "B"
    rest = bs.ProbitMixed(X[~held], Y[~held] > 0, STUDY[~held], prior=bs.FixedSize(1))
    want = bs.exact(rest, progressbar=False).predict(X[held])
    np.testing.assert_allclose(found.predictions["mean"][held], want)
    assert found.by_fold["samples"].to_dict() == {"A": 12, "B": 12, "C": 12}


def test_fold_labels_are_matched_by_row_label():
    assert validate(LINEAR, STUDY[::-1]).predictions["fold"].tolist() == STUDY.tolist()


@given(st.integers(2, 36), st.integers(0, 10**6))
def test_folds_are_even_in_size_and_in_each_class(count, seed):
    fold = _assign(PROBIT, count, np.random.default_rng(seed))
    for rows in (fold, fold[Y > 0], fold[Y <= 0]):
        assert np.ptp(np.bincount(rows, minlength=count)) <= 1


@given(st.integers(0, 10**6))
def test_scores_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    y, p = rng.permutation(np.arange(20) % 2), rng.integers(1, 10, 20) / 10
    assert probability_scores(y, p, np.ones(len(y))) == pytest.approx(
        {
            "error": 1 - metrics.accuracy_score(y, p > 0.5),
            "log_score": -metrics.log_loss(y, p),
            "brier": metrics.brier_score_loss(y, p),
            "auc": metrics.roc_auc_score(y, p),
        }
    )


def test_the_engines_agree():
    exact = validate(LINEAR, engine="exact")
    sampled = validate(LINEAR, engine="sample", precision=0.01)
    assert 0 < (exact.pip - sampled.pip).abs().max(axis=None) < 4 * 0.01


@pytest.mark.slow
def test_a_seed_gives_one_result_on_one_core_two_cores_and_a_cluster():
    options = {"engine": "sample", "draws": 200, "chains": 2}
    with pytest.warns(bs.BayesieveWarning, match="Without fold 'C': .*constant.*'rare'"):
        model = PROBIT.replace(X=X.assign(rare=ROWS == "s2"))
        want = validate(model, "groups", **options)
    settings = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
        pytest.warns(bs.BayesieveWarning, match="'rare'"),
    ):
        places = {"client": client}, {"cores": 2}
        others = [validate(model, "groups", **place, **options) for place in places]
        reseeded = validate(model, "groups", random_seed=2, **options)
    for found in others:
        assert found.predictions.equals(want.predictions)
        assert found.pip.equals(want.pip)
        assert found.warnings == want.warnings
    assert not reseeded.predictions.equals(want.predictions)


def test_auto_enumerates_only_what_is_quick():
    wide = RNG.normal(size=(36, 60))
    assert resolve(LINEAR, "auto") == "exact"
    for size, interactions in ((4, False), (3, True)):
        quick = bs.Linear(wide, Y, prior=bs.Uniform(size), interactions=interactions)
        assert resolve(quick, "auto") == "exact"
        assert resolve(quick.replace(prior=bs.Uniform(size + 2)), "auto") == "sample"
    assert resolve(bs.Linear(wide, Y), "auto") == resolve(PROBIT, "auto") == "sample"


@pytest.mark.parametrize(
    ("model", "folds", "options", "message"),
    [
        (LINEAR, 1, {}, "at least 2"),
        (LINEAR, 37, {}, "cannot fill"),
        (LINEAR, "study", {}, "'loo', 'groups'"),
        (LINEAR, "groups", {}, "needs a model with groups"),
        (LINEAR, ["all"] * 36, {}, "only one fold"),
        (LINEAR, 3, {"engine": "mcmc"}, "engine must be"),
        (LINEAR, 3, {"draws": 10}, "no use for 'draws'"),
        (PROBIT, 3, {"checkpoint": "run"}, "checkpoint"),
        (PROBIT, Y > 0, {}, "Without fold False: y has only one class"),
        (bs.Linear(X, Y, covariates=STUDY), STUDY, {}, "Without fold 'A': Covariate 'study'"),
        (X, 3, {}, "not a DataFrame"),
    ],
)
def test_what_cannot_be_validated_is_refused(model, folds, options, message):
    with pytest.raises(bs.InputError, match=message):
        validate(model, folds, **options)
