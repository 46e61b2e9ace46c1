"""The logistic likelihood. `data[0]` is y, as 0 and 1."""

import math

from bayesieve.inference.kernels.families.weighted import real_eta, root
from bayesieve.models.checks import Floats

_ROWS_PER_LOG = 512
"""Each row's factor is at most 2, so this many multiply without overflow and share one log."""


def log_likelihood(
    data: Floats, noise: float, parameters: Floats, eta: Floats, slope: Floats, curve: Floats
) -> float:
    """Σ min(m, 0) - log(1 + exp(-|m|)), with the margin m = ±η."""
    y, total = data[0], 0.0
    for start in range(0, len(eta), _ROWS_PER_LOG):
        product = 1.0
        for i in range(start, min(start + _ROWS_PER_LOG, len(eta))):
            sign = 2 * y[i] - 1
            margin, scale = sign * real_eta(data, eta, i), root(data, i)
            odds = math.exp(-abs(margin))  # of the less probable class
            likelier = 1 / (1 + odds)
            total += scale * scale * min(margin, 0.0)
            if scale == 1:
                product *= 1 + odds
            else:
                total -= scale * scale * math.log1p(odds)
            slope[i] = scale * sign * (odds * likelier if margin > 0 else likelier)
            curve[i] = odds * likelier * likelier
        total -= math.log(product)
    return total
