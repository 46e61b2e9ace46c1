"""Every benchmark in one run, as one table: `./run bench [name ...]`.

`ratio` is theirs over ours, so higher is better, and `target` is the ratio to reach.
"""

import argparse
import sys
import warnings

import drop_in
import enumeration
import pandas as pd
import reading
import sampling
import scale
import search
import sparse

import bayesieve as bs

if __name__ == "__main__":
    every = (
        *enumeration.DEFAULT,
        *sparse.DEFAULT,
        *sampling.DEFAULT,
        *drop_in.DEFAULT,
        *scale.DEFAULT,
        *search.DEFAULT,
        *reading.DEFAULT,
    )
    by_name = {benchmark.__name__: benchmark for benchmark in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", choices=by_name, metavar="name", help=", ".join(by_name)
    )
    warnings.simplefilter("ignore", bs.BayesieveWarning)
    rows = []
    for name in parser.parse_args().names or by_name:
        rows += (found := by_name[name]())
        print(name, *(f"\n  {r['task']}: {r['ours']:.4g}" for r in found), file=sys.stderr)
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format, na_rep=""))
