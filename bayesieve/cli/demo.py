"""`bayesieve demo`: the bundled tumours under the default model, and a check of the sampler."""

from argparse import Namespace
from math import comb
from pathlib import Path

import bayesieve as bs
from bayesieve.cli.engine import run_options
from bayesieve.cli.output import check_free, unused
from bayesieve.models.checks import listing, whole_number

LARGEST_Z = 4.0
"""A right sampler passes it on one of twelve genes in about one run of a thousand."""

_CHECKED_GENES, _CHECKED_SIZE = 12, 3
"""Few enough that every subset is integrated in seconds."""

_BAR_WIDTH = 30


def demo(options: Namespace) -> int:
    """Fit, print, check and write the report. The status is 1 if the check fails."""
    default = options.output == Path("bayesieve-demo.html") and not options.overwrite
    path = unused(options.output) if default else options.output
    check_free([path], options.overwrite)
    run = run_options(options)
    X, y, study = bs.datasets.breast_er()
    ranked = X[X.corrwith(y).abs().sort_values(ascending=False).index]
    if options.genes is not None:
        X = ranked.iloc[:, : whole_number("--genes", options.genes, _CHECKED_GENES)]
    print(
        f"Which of {X.shape[1]:,} genes explain estrogen-receptor status in {len(X)} "
        f"tumours from {study.nunique()} studies?\n"
        "The first run on a machine compiles the sampler, which takes a while.",
        flush=True,
    )
    post = bs.sample(bs.ProbitMixed(X, y, groups=study), **run)
    print(f"\n{post.description}\n\n{'gene':<10} probability ± standard error")
    for gene, row in post.summary().head(10).iterrows():
        bar = "#" * round(_BAR_WIDTH * row["pip"])
        print(f"{gene:<10} {row['pip']:.3f} ± {row['mcse']:.3f}  {bar}")
    print(
        f"\nSelected at a false discovery rate of 0.1: {listing(post.select(0.1).index) or 'none'}."
    )

    print(
        f"\nIs the sampler right? On {_CHECKED_GENES} genes, all "
        f"{comb(_CHECKED_GENES, _CHECKED_SIZE)} subsets of {_CHECKED_SIZE} can be computed.",
        flush=True,
    )
    few = ranked.iloc[:, :_CHECKED_GENES]
    small = bs.ProbitMixed(few, y, groups=study, prior=bs.FixedSize(_CHECKED_SIZE))
    table = bs.compare(bs.sample(small, **run), bs.exact(small, **run))
    largest = table["z"].abs().max(skipna=False)
    agree = bool(largest <= LARGEST_Z)
    print(f"\n{table.round(4).to_string()}\n")
    print(
        f"The sampler {'agrees' if agree else 'DISAGREES'} with exact enumeration: the largest "
        f"difference is {largest:.1f} standard errors, and the limit is {LARGEST_Z:g}."
    )
    path = path if options.overwrite else unused(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    bs.write_report(post, path, comparison=table)
    print(f"Wrote {path}.")
    return 0 if agree else 1
