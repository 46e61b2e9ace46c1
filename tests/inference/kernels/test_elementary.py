import numba
import numpy as np

from bayesieve.inference.kernels.compile import _FAST
from bayesieve.inference.kernels.elementary import exp, log


@numba.njit(fastmath=_FAST, error_model="numpy")
def both(x, y):
    found = np.empty((2, len(x)))
    for i in range(len(x)):
        found[0, i], found[1, i] = exp(x[i]), log(y[i])
    return found


def test_exp_and_log_are_numpys_over_the_whole_range():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-700, 700, 5000), rng.normal(size=5000), [0]])
    exps, logs = both(x, np.exp(x))
    np.testing.assert_allclose(exps, np.exp(x), rtol=2e-13)
    np.testing.assert_allclose(logs, np.log(np.exp(x)), rtol=1e-13, atol=1e-15)


def test_beyond_it_they_saturate_and_keep_nan():
    x = np.tile([-np.inf, -1e300, -800, 800, 1e300, np.inf, np.nan], 9)
    exps, logs = both(x, np.where(np.isnan(x), x, np.inf))
    np.testing.assert_array_equal(exps, np.tile([0, 0, 0, np.inf, np.inf, np.inf, np.nan], 9))
    np.testing.assert_array_equal(logs, np.where(np.isnan(x), x, np.inf))
