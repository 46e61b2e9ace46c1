"""Run millipede on a saved problem. It is a script, so that it can live in its own environment.

Usage: python rival_millipede.py FOLDER FAMILY SUBSET_SIZE CHAINS SECONDS
"""

import sys
import time
import warnings

import millipede
import numpy as np
import pandas as pd
import torch


def main(folder, family, subset_size, chains, seconds):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    data = np.load(f"{folder}/data.npz")
    frame = pd.DataFrame(data["X"]).rename(columns=str).assign(y=data["y"] * 1.0)
    options = {"S": tuple(data["prior"].tolist()), "subset_size": int(subset_size)}
    # On standardised columns that are not correlated, the g-prior with g = n is N(0, 1).
    isotropic = {"tau": 1.0, "tau_intercept": 2.5**-2}

    def chain(steps, seed):
        if family == "gaussian":
            slab = {"prior": "gprior", "c": float(len(frame))}
            fit = millipede.NormalLikelihoodVariableSelector(frame, "y", **slab, **options)
        elif family == "logit":
            selector = millipede.BernoulliLikelihoodVariableSelector
            fit = selector(frame.copy(), "y", **isotropic, **options)
        else:
            selector = millipede.NegativeBinomialLikelihoodVariableSelector
            centred = frame.assign(centre=np.log(data["y"].mean()))
            fit = selector(centred, "y", "centre", **isotropic, **options)
        began = time.process_time()
        fit.run(T=steps - steps // 4, T_burnin=steps // 4, verbosity=None, seed=seed)
        return fit.pip.to_numpy()[: data["X"].shape[1]], time.process_time() - began

    chain(20, 0)
    short, long = chain(100, 0)[1], chain(400, 0)[1]
    steps = max(100, 100 + int(300 * (float(seconds) - short) / (long - short)))
    pips, spent = zip(*(chain(steps, seed + 1) for seed in range(int(chains))), strict=True)
    np.savez(f"{folder}/found.npz", pips=pips, seconds=np.mean(spent))


if __name__ == "__main__":
    main(*sys.argv[1:])
