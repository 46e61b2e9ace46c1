import gc

import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # PyMC and numba keep millions of objects, which each collection visits


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test marked `quick(*ids)` is slow in all its other cases."""
    for item in items:
        if (quick := item.get_closest_marker("quick")) and item.callspec.id not in quick.args:
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(name):
    """A misspelt id would make its case slow in silence."""
    made = yield
    if isinstance(made, list) and made and (quick := made[0].get_closest_marker("quick")):
        unknown = set(quick.args) - {item.callspec.id for item in made}
        assert not unknown, f"{name} has no case {unknown}"
    return made
