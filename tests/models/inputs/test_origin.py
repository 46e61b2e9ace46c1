"""`intercept=False` fits the model through the origin, or says that it cannot."""

import numpy as np
import pandas as pd
import pytest

import bayesieve as bs

pytestmark = pytest.mark.filterwarnings("error::bayesieve.BayesieveWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(5, 1, size=(40, 3)))
Y = 2 * X[0] + RNG.normal(size=40)
AGE = 40 + X[0] + RNG.normal(size=40)
CENTRED = X - X.mean()


@pytest.mark.parametrize(
    ("Model", "arguments"),
    [
        (bs.Linear, {"X": X, "y": Y}),
        (bs.ProbitMixed, {"X": X - 4.5, "y": Y > 9}),
        (bs.Linear, {"X": CENTRED, "y": Y, "covariates": AGE}),
        (bs.Linear, {"X": CENTRED, "y": Y, "interactions": True}),
    ],
)
def test_it_is_refused_where_centring_changes_the_model(Model, arguments):
    with pytest.raises(bs.InputError, match=r"line through the origin\. Use intercept=True"):
        Model(**arguments, intercept=False)
    with pytest.raises(bs.InputError, match="line through the origin"):
        Model(**arguments).replace(intercept=False)


@pytest.mark.parametrize("adjusted", [False, True])
def test_what_is_accepted_has_the_bayes_factor_of_the_uncentred_fit(adjusted):
    W = AGE.to_numpy()[:, None][:, : int(adjusted)]
    # With a covariate, what counts is that each column's regression on it meets the origin.
    table = X - np.linalg.lstsq(np.c_[np.ones(40), W], X)[0][0]
    model = bs.Linear(
        table, Y, covariates=W if adjusted else None, intercept=False, prior=bs.FixedSize(3), g=9
    )
    left = [np.sum((Y - A @ np.linalg.lstsq(A, Y)[0]) ** 2) for A in (np.c_[W, table], W)]
    m = 40 - adjusted
    want = (m - 3) / 2 * np.log(10) - m / 2 * np.log(1 + 9 * left[0] / left[1])
    assert bs.exact(model, progressbar=False).log_bayes_factor == pytest.approx(want)


def test_a_centred_y_is_accepted_and_so_are_its_folds():
    model = bs.Linear(X, Y - Y.mean(), intercept=False, interactions=True)
    assert bs.cross_validate(model, 4, random_seed=0, progressbar=False).stability.index[0] == 0
    with pytest.raises(bs.InputError, match="line through the origin"):
        model.replace(y=Y)


def test_without_the_refusal_there_is_a_warning():
    with pytest.warns(bs.BayesieveWarning, match="line through the origin"):
        bs.Linear(X, Y, intercept=False, check_centring=False)
