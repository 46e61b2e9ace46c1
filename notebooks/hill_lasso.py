"""A cross-validated lasso that is quick enough for 15,000 repeats: the homotopy, in numba."""

import numpy as np
from numba import njit


@njit
def path(gram, target, penalties):
    """For each of the falling penalties λ, the b that minimises b'Gb/2 - target'b + λ|b|₁.

    Between the points where a column enters or leaves, b is linear in λ.
    """
    p = len(target)
    solutions, b, sign = np.zeros((len(penalties), p)), np.zeros(p), np.zeros(p)
    slope, first = target.copy(), np.argmax(np.abs(target))  # slope = target - Gb
    level, sign[first] = abs(target[first]), np.sign(target[first])
    done = np.count_nonzero(penalties >= level)
    while done < len(penalties):
        active = np.flatnonzero(sign)
        direction, turn = np.zeros(p), np.zeros(p)
        direction[active] = _solve(gram, active, sign[active])
        for j in active:
            for k in range(p):
                turn[k] += gram[j, k] * direction[j]
        step, event, side = level, first, 0.0
        for j in range(p):
            if sign[j] == 0:
                for s in (-1.0, 1.0):
                    closing = 1 - s * turn[j]
                    if closing > 1e-9 and level - s * slope[j] < step * closing:
                        step, event, side = (level - s * slope[j]) / closing, j, s
            elif b[j] * direction[j] < 0 and -b[j] / direction[j] < step:
                step, event, side = -b[j] / direction[j], j, 0.0
        while done < len(penalties) and penalties[done] >= level - step:
            for j in active:
                solutions[done, j] = b[j] + (level - penalties[done]) * direction[j]
            done += 1
        b += step * direction
        slope -= step * turn
        level, b[event], sign[event] = level - step, 0.0, side
    return solutions


@njit
def _solve(gram, active, right):
    """G[active, active]⁻¹ right, by Cholesky. At this size LAPACK's overhead would dominate."""
    size = len(active)
    root, x = np.zeros((size, size)), right.copy()
    for i in range(size):
        for j in range(i + 1):
            rest = gram[active[i], active[j]]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            root[i, j] = np.sqrt(rest) if i == j else rest / root[j, j]
        for k in range(i):
            x[i] -= root[i, k] * x[k]
        x[i] /= root[i, i]
    for i in range(size - 1, -1, -1):
        x[i] /= root[i, i]
        for k in range(i):
            x[k] -= root[i, k] * x[i]
    return x


def lasso_cv(X, y, X_new, smoothers=(0.0,)):
    """The coefficients on the standardised columns, and the predictions for `X_new`.

    Five-fold cross-validation chooses λ among 100 values, and with it one of the `smoothers`:
    matrices S that add b'Sb/2 to the loss, as Li and Li's network penalty does.
    """

    def standardise(train, new):
        mean, sd, centre = X[train].mean(axis=0), X[train].std(axis=0), y[train].mean()
        Z = (X[train] - mean) / sd
        return Z.T @ Z / len(Z), Z.T @ (y[train] - centre) / len(Z), (new - mean) / sd, centre

    gram, target, Z_new, centre = standardise(slice(None), X_new)
    smallest = 1e-2 if X.shape[1] > len(y) else 1e-4
    penalties = np.abs(target).max() * smallest ** np.linspace(0, 1, 100)
    loss = np.zeros((len(smoothers), len(penalties)))
    for held in np.arange(len(y)) % 5 == np.arange(5)[:, None]:
        fold_gram, fold_target, Z_held, fold_centre = standardise(~held, X[held])
        for row, smoother in zip(loss, smoothers, strict=True):
            predicted = path(fold_gram + smoother, fold_target, penalties) @ Z_held.T + fold_centre
            row += ((predicted - y[held]) ** 2).sum(axis=1)
    smoother, penalty = np.unravel_index(loss.argmin(), loss.shape)
    b = path(gram + smoothers[smoother], target, penalties[penalty : penalty + 1])[0]
    return b, Z_new @ b + centre
