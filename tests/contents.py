"""All the numbers in a result, to tell whether two are the same bit for bit."""

from dataclasses import fields, is_dataclass

import numpy as np


def contents(post):
    """By name. The model is left out, and so is what only describes the run."""
    found = {}

    def visit(name, item):
        if is_dataclass(item):
            for field in fields(item):
                visit(f"{name}.{field.name}", getattr(item, field.name))
        elif isinstance(item, tuple):
            for number, part in enumerate(item):
                visit(f"{name}.{number}", part)
        elif isinstance(item, np.ndarray | np.number | int | float):
            found[name] = item

    for field in fields(post):
        if field.name not in ("model", "run"):
            visit(field.name, getattr(post, field.name))
    assert found
    return found


def same(a, b):
    ours, theirs = contents(a), contents(b)
    return ours.keys() == theirs.keys() and all(
        np.array_equal(ours[name], theirs[name], equal_nan=True) for name in ours
    )


def counted(post):
    """A sampled result whose probabilities and errors are those of counting its draws."""
    from bayesieve.inference.sampling.search.tables import none_known

    return type(post).of(post.model, post.draws, post.run, post.sources, none_known(), [])
