"""Dense algebra on a few rows of a large table, and on Cholesky factors that change by a column.

A factor is an upper triangle R with R'R = A, held in the leading `size` rows and columns.
"""

import math

import numpy as np

from bayesieve.inference.kernels.compile import hot, kernel
from bayesieve.models.checks import Array, Floats, Ints

_LEAST_PIVOT, _ROUNDING = 1e-300, 1e-15
"""A pivot that is not positive becomes this, or this share of its size, to keep a root."""


@hot
def dot(a: Floats, b: Floats) -> float:
    """a · b over the length of `a`, in the precision of `a`."""
    total = a.dtype.type(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return float(total)


@hot
def add(out: Floats, scale: float, vector: Floats) -> None:
    """out += scale · vector."""
    for i in range(len(out)):
        out[i] += scale * vector[i]


@hot
def copy(out: Array, vector: Array) -> None:
    """out = vector, over the length of `out`."""
    for i in range(len(out)):
        out[i] = vector[i]


@hot
def cross(table: Floats, rows: Ints, vector: Floats, out: Floats) -> None:
    """out = table[rows] @ vector. Four rows at a time share the loads of `vector`."""
    whole = len(rows) // 4 * 4
    for t in range(0, whole, 4):
        a, b, c, d = table[rows[t]], table[rows[t + 1]], table[rows[t + 2]], table[rows[t + 3]]
        sa = sb = sc = sd = 0.0
        for i in range(len(vector)):
            sa += a[i] * vector[i]
            sb += b[i] * vector[i]
            sc += c[i] * vector[i]
            sd += d[i] * vector[i]
        out[t], out[t + 1], out[t + 2], out[t + 3] = sa, sb, sc, sd
    for t in range(whole, len(rows)):
        out[t] = dot(vector, table[rows[t]])


@hot
def combine(out: Floats, scale: float, weights: Floats, table: Floats, rows: Ints) -> None:
    """out += scale · weights @ table[rows]."""
    whole = len(rows) // 4 * 4
    for t in range(0, whole, 4):
        a, b, c, d = table[rows[t]], table[rows[t + 1]], table[rows[t + 2]], table[rows[t + 3]]
        wa, wb, wc, wd = weights[t], weights[t + 1], weights[t + 2], weights[t + 3]
        for i in range(len(out)):
            out[i] += scale * (wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i])
    for t in range(whole, len(rows)):
        add(out, scale * weights[t], table[rows[t]])


@hot
def solve_transposed(factor: Floats, vector: Floats) -> None:
    """vector = R⁻ᵀ vector, with R as large as `vector` is long."""
    for t in range(len(vector)):
        if vector[t] == 0:  # as it is at the start of a unit vector
            continue
        value = vector[t] = vector[t] / factor[t, t]
        rest, row = vector[t + 1 :], factor[t, t + 1 :]
        for i in range(len(rest)):
            rest[i] -= value * row[i]


@hot
def solve(factor: Floats, vector: Floats) -> None:
    """vector = R⁻¹ vector."""
    for t in range(len(vector) - 1, -1, -1):
        vector[t] = (vector[t] - dot(vector[t + 1 :], factor[t, t + 1 :])) / factor[t, t]


@hot
def complement(factor: Floats, column: Floats, corner: float) -> float:
    """Start to border A by `column` and `corner`: the Schur complement. `column` is whitened."""
    solve_transposed(factor, column)
    return corner - dot(column, column)


@hot
def append(factor: Floats, whitened: Floats, schur: float) -> None:
    """Finish what `complement` began."""
    size = len(whitened)
    for t in range(size):
        factor[t, size] = whitened[t]
    factor[size, size] = math.sqrt(schur)


@hot
def cholesky(matrix: Floats, size: int) -> None:
    """Replace the upper triangle of a positive definite matrix by its factor."""
    for t in range(size):
        row = matrix[t, t:size]
        # Rounding can take a pivot that passed the rank rule in another order down to nothing.
        row[0] = max(row[0], _LEAST_PIVOT, -_ROUNDING * row[0])
        root = math.sqrt(row[0])
        for i in range(len(row)):
            row[i] /= root
        for i in range(1, len(row)):
            add(matrix[t + i, t + i : size], -row[i], row[i:])


@hot
def shift_to_end(vector: Array, place: int) -> None:
    """Move one entry to the end, keeping the order of the others."""
    tail = vector[place:]
    moved = tail[0]
    for i in range(len(tail) - 1):
        tail[i] = tail[i + 1]
    tail[len(tail) - 1] = moved


@hot
def rotate_to_end(factor: Floats, size: int, place: int) -> None:
    """Make the factor that of A with one row and column moved last, by Givens rotations."""
    rotate_with(factor, size, place, factor[:0])


@hot
def rotate_with(factor: Floats, size: int, place: int, whitened: Floats) -> None:
    """The same, and turn each row of `whitened`, which is R⁻ᵀ times some vector, to match."""
    for t in range(size):
        if t > place:
            factor[t, place] = 0.0
        shift_to_end(factor[t, :size], place)
    for t in range(place, size - 1):
        upper, lower = factor[t, t:size], factor[t + 1, t:size]
        length = math.sqrt(upper[0] ** 2 + lower[0] ** 2)
        cos, sin = upper[0] / length, lower[0] / length
        for i in range(len(upper)):
            upper[i], lower[i] = cos * upper[i] + sin * lower[i], cos * lower[i] - sin * upper[i]
        for i in range(len(whitened)):
            first, second = whitened[i, t], whitened[i, t + 1]
            whitened[i, t] = cos * first + sin * second
            whitened[i, t + 1] = cos * second - sin * first
    if factor[size - 1, size - 1] < 0:
        factor[size - 1, size - 1] *= -1
        for i in range(len(whitened)):
            whitened[i, size - 1] *= -1


@hot
def gram(table: Floats, rows: Ints, out: Floats) -> None:
    """The upper triangle of table[rows] @ table[rows].T."""
    weighted_gram(table, rows, table[0, :0], out)


@hot
def weighted_gram(table: Floats, rows: Ints, weights: Floats, out: Floats) -> None:
    """The same with a weight for each entry of a row, if there are any.

    Tiles of two by four share their loads.
    """
    last, is_weighted = len(rows) - 1, len(weights) > 0
    for t in range(0, len(rows), 2):
        u = min(t + 1, last)
        one, two = table[rows[t]], table[rows[u]]
        for e in range(t, len(rows), 4):
            f, g, h = min(e + 1, last), min(e + 2, last), min(e + 3, last)
            a, b, c, d = table[rows[e]], table[rows[f]], table[rows[g]], table[rows[h]]
            ta = tb = tc = td = ua = ub = uc = ud = 0.0
            for i in range(len(one)):
                weight = weights[i] if is_weighted else 1.0
                x, y = weight * one[i], weight * two[i]
                ta, tb, tc, td = ta + x * a[i], tb + x * b[i], tc + x * c[i], td + x * d[i]
                ua, ub, uc, ud = ua + y * a[i], ub + y * b[i], uc + y * c[i], ud + y * d[i]
            out[t, e], out[t, f], out[t, g], out[t, h] = ta, tb, tc, td
            out[u, f], out[u, g], out[u, h] = ub, uc, ud
            if e >= u:
                out[u, e] = ua


@kernel
def inverse(matrix: Floats) -> Floats:
    """Of a positive definite matrix."""
    factor, result = matrix.copy(), np.zeros(matrix.shape)
    cholesky(factor, len(factor))
    for t in range(len(factor)):
        result[t, t] = 1.0
        solve_transposed(factor, result[t])
        solve(factor, result[t])
    return result


@hot
def eliminate(inverse: Floats, coefficients: Floats, order: Ints, losses: Floats) -> None:
    """Drop the least needed of some least-squares coefficients, again and again.

    `inverse` is that of their Gram matrix. It and they are used up. `order` gets who left, and
    `losses` how much explained squares each took along.
    """
    for step in range(len(order)):
        weakest = -1
        for t in range(len(order)):
            if inverse[t, t] != math.inf:
                loss = coefficients[t] ** 2 / max(inverse[t, t], _LEAST_PIVOT)
                if weakest < 0 or loss < losses[step]:
                    weakest, losses[step] = t, loss
        row, order[step] = inverse[weakest], weakest
        add(coefficients, -coefficients[weakest] / row[weakest], row)
        for t in range(len(order)):
            if t != weakest and inverse[t, t] != math.inf:
                add(inverse[t], -row[t] / abs(row[weakest]), row)
        row[weakest] = math.inf  # it is gone


@hot
def log_root_determinant(factor: Floats, size: int) -> float:
    """log |A| / 2."""
    total = 0.0
    for t in range(size):
        total += math.log(factor[t, t])
    return total
