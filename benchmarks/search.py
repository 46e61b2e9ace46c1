"""What the search for explanations costs a default fit, in CPU seconds, on easy problems."""

import time
from contextlib import ExitStack
from unittest import mock

from designs import blocks_of_twenty
from enumeration import row

import bayesieve as bs
from bayesieve.inference.sampling.search import explanations


def with_the_search_timed(model):
    """The seconds of one default fit: in the search, and in all the rest."""
    spent = []

    def timed(function):
        def call(*arguments):
            began = time.process_time()
            found = function(*arguments)
            spent.append(time.process_time() - began)
            return found

        return call

    with ExitStack() as stack:
        for name in ("_search", "tabulated"):
            stack.enter_context(
                mock.patch.object(explanations, name, timed(getattr(explanations, name)))
            )
        began = time.process_time()
        bs.sample(model, cores=1, random_seed=1, progressbar=False)
    return sum(spent), time.process_time() - began - sum(spent)


def search(sizes=((100, 100), (500, 200), (500, 2000), (500, 20_000), (5000, 2000))):
    """The ratio is the rest of the fit over the search."""
    rows = []
    for binary in (False, True):
        for n, p in sizes[:1] + sizes:  # the first loads the sampler
            X, y, groups = blocks_of_twenty(n, p, binary, seed=3)
            model = (bs.ProbitMixed if binary else bs.Linear)(X, y, groups=groups)
            task = f"the search, n = {n:,}, p = {p:,}, {'binary' if binary else 'Gaussian'}"
            rows.append(row(task, "the rest of the fit", *with_the_search_timed(model), 4))
        del rows[-len(sizes) - 1]
    return rows


DEFAULT = (search,)
