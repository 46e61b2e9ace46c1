"""`bs.load`."""

from collections.abc import Callable
from pathlib import Path

from bayesieve.inference.enumeration.result import ExactPosterior
from bayesieve.inference.results import storage
from bayesieve.inference.results.posterior import Posterior
from bayesieve.inference.running.checkpoint import PathLike
from bayesieve.inference.sampling.result import SampledPosterior
from bayesieve.model import Linear, Model, ProbitMixed
from bayesieve.models.checks import InputError, held_warnings, warn
from bayesieve.models.inputs.building import candidates
from bayesieve.models.model import Candidates
from bayesieve.saved import format_1

_RESULTS: dict[str, Callable[..., Posterior]] = {
    kind.__name__: kind for kind in (ExactPosterior, SampledPosterior)
}
_MODELS: dict[str, Callable[..., Candidates]] = {
    "Candidates": candidates,
    "Model": Model,
    "Linear": Linear,
    "ProbitMixed": ProbitMixed,
}


def load(path: PathLike) -> Posterior:
    """Read a result that `save` wrote. Its warnings are issued again.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"])).save("akt.nc")
    >>> bs.load("akt.nc").pip.idxmax()
    'ERK'
    """
    if not Path(path).is_file():
        raise InputError(f"Cannot read {path}: there is no such file.")
    try:
        found, manifest = storage.read(path)
        saved = format_1.migrated(manifest) if found == 1 else storage.Saved(**manifest)
        arguments = dict(saved.arguments)
        if "intercept" in arguments:  # the fit is done, so it is too late to refuse
            arguments["check_centring"] = False
        with held_warnings():
            model = _MODELS[saved.model](**arguments)
        if found == 1:
            saved.fields["warnings"] += format_1.unsaid(model)
        post: Posterior = _RESULTS[saved.result](model=model, **saved.fields)
    except InputError:
        raise
    except storage.UNREADABLE as error:
        raise InputError(
            f"{path} is not a result saved by bayesieve, or is damaged: {error}"
        ) from None
    warn(post.warnings)
    return post
