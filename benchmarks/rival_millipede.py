"""Run millipede on a saved problem. It is a script, so that it can live in its own environment.

Usage: python rival_millipede.py DATA.npz OUT.npz SUBSET_SIZE CHAINS SECONDS
"""

import sys
import time
import warnings

import millipede
import numpy as np
import pandas as pd
import torch


def main(source, out, subset_size, chains, seconds):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    data = np.load(source)
    frame = pd.DataFrame(data["X"]).rename(columns=str)
    frame = frame.assign(
        y=data["y"] * 1.0, **{f"g{k}": (data["groups"] == k) * 1.0 for k in (1, 2)}
    )
    options = {"assumed_columns": ["g1", "g2"], "S": 5, "subset_size": int(subset_size) or None}
    binary = len(np.unique(data["y"])) == 2

    def chain(steps, seed):
        if binary:  # a slab as wide as ours, on the logistic scale
            fit = millipede.BernoulliLikelihoodVariableSelector(
                frame.copy(), "y", tau=0.35, **options
            )
        else:
            fit = millipede.NormalLikelihoodVariableSelector(frame, "y", tau=1.0, **options)
        began = time.process_time()
        fit.run(T=steps - steps // 4, T_burnin=steps // 4, verbosity=None, seed=seed)
        return fit.pip.to_numpy()[: data["X"].shape[1]], time.process_time() - began

    chain(20, 0)
    short, long = chain(100, 0)[1], chain(400, 0)[1]
    steps = max(100, 100 + int(300 * (float(seconds) - short) / (long - short)))
    pips, spent = zip(*(chain(steps, seed + 1) for seed in range(int(chains))), strict=True)
    np.savez(out, pips=pips, seconds=np.mean(spent))


if __name__ == "__main__":
    main(*sys.argv[1:])
