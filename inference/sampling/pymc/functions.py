"""Tensors of a user's model as functions of a point of the sampler."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import explicit_graph_inputs

from bayesieve.inference.sampling.pymc.summands import REWRITES
from bayesieve.models.checks import Array
from bayesieve.models.pymc.distributions import Tensor

type Point = dict[str, Array]

UNCOMPILED = {"mode": Mode("py", RewriteDatabaseQuery(include=[*REWRITES, "merge"]))}
"""For what is evaluated only a few times: PyTensor's stable forms, in NumPy."""


class PointFunction:
    """It reads each input from the point by name."""

    def __init__(self, outputs: Sequence[Tensor], options: Mapping[str, Any]) -> None:
        inputs = list(dict.fromkeys(explicit_graph_inputs(outputs)))
        self.inputs = [(x.name, x.dtype) for x in inputs]
        self.function = pm.compile(inputs, list(outputs), **options)
        self.function.trust_input = True

    def __call__(self, point: Point) -> list[Array]:
        """The outputs."""
        values = [np.asarray(point[name], dtype, order="C") for name, dtype in self.inputs]
        with np.errstate(all="ignore"):
            return list(self.function(*values))
