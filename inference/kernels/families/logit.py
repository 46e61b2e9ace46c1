"""The logistic likelihood. `data[0]` is y, as 0 and 1."""

from bayesieve.inference.kernels.elementary import exp, log
from bayesieve.inference.kernels.families.weighted import real_eta, root
from bayesieve.models.checks import Floats


def log_likelihood(
    data: Floats, noise: float, parameters: Floats, eta: Floats, slope: Floats, curve: Floats
) -> float:
    """Σ min(m, 0) - log(1 + exp(-|m|)), with the margin m = ±η."""
    y, total = data[0], 0.0
    for i in range(len(eta)):
        sign, scale = 2 * y[i] - 1, root(data, i)
        margin = sign * real_eta(data, eta, i)
        odds = exp(-abs(margin))  # of the less probable class
        likelier = 1 / (1 + odds)
        total += scale * scale * (min(margin, 0.0) - log(1 + odds))
        slope[i] = scale * sign * (odds * likelier if margin > 0 else likelier)
        curve[i] = odds * likelier * likelier
    return total
