"""The Gaussian likelihood. `data[0]` is y, times the root of any weight as η is."""

import numpy as np

from bayesieve.models.checks import Floats


def lay_out(y: Floats, weights: Floats | None) -> Floats:
    """`data`."""
    return y if weights is None else y * np.sqrt(weights)


def log_likelihood(
    data: Floats, noise: float, parameters: Floats, eta: Floats, slope: Floats, curve: Floats
) -> float:
    """-Σ (y - η)² / 2σ²."""
    y, total = data[0], 0.0
    for i in range(len(eta)):
        slope[i], curve[i] = (y[i] - eta[i]) / noise, 1 / noise
        total -= 0.5 * slope[i] * (y[i] - eta[i])
    return total


def draw_latent(rng: np.random.Generator, data: Floats, eta: Floats, latent: Floats) -> None:
    """y is Gaussian as it stands."""
    for i in range(len(latent)):
        latent[i] = data[0, i]
