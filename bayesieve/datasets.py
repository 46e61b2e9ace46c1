"""Bundled example data. Credits and licences are in `bayesieve/data/NOTICE`."""

import gzip
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    import networkx as nx

_FOLDER = Path(__file__).parent / "data"


def breast_er() -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """393 breast tumours from three studies: 7,106 genes, estrogen-receptor status, and study.

    GEO series GSE1992, GSE3143 and GSE4335, as mapped to genes by Yasrebi et al. 2009 (GPL-3).
    Genes are standardised within study.

    Examples
    --------
    >>> X, y, study = bs.datasets.breast_er()
    >>> X.shape
    (393, 7106)
    """
    with gzip.open(_FOLDER / "breast_er.csv.gz", "rt") as file:
        genes = file.readline().strip().split(",")[3:]
        lines = file.readlines()
    samples, studies, status, values = zip(*(line.split(",", 3) for line in lines), strict=True)
    index = pd.Index(samples, name="sample")
    return (
        pd.DataFrame(np.loadtxt(values, delimiter=","), index, genes),
        pd.Series(status, index, name="er").astype(int),
        pd.Series(studies, index, name="study"),
    )


def survival_breast() -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """614 breast cancer patients: 1,689 probes, the time and status of 134 events, and treatment.

    It is the data set Breast of the R package biospear (GPL-2). Treatment is -0.5 or 0.5.

    Examples
    --------
    >>> X, y, treatment = bs.datasets.survival_breast()
    >>> X.shape, list(y)
    ((614, 1689), ['time', 'status'])
    """
    table = pd.read_csv(_FOLDER / "survival_breast.csv.gz")
    return table.iloc[:, 3:], table[["time", "status"]], table["treat"]


def sachs() -> tuple[pd.DataFrame, nx.Graph[str], dict[str, list[str]]]:
    """853 cells by 11 phospho-proteins (raw intensities), their network, and four pathways.

    The data and the network are from Sachs et al. 2005. The pathways are a reconstruction that
    matches the scores that Hill et al. state; they are not that paper's Figure 2.

    Examples
    --------
    >>> cells, graph, pathways = bs.datasets.sachs()
    >>> cells.shape, graph.number_of_edges(), len(pathways)
    ((853, 11), 20, 4)
    """
    import networkx as nx

    graph = nx.from_pandas_edgelist(pd.read_csv(_FOLDER / "sachs_network.csv"))
    lines = [line.split("\t") for line in (_FOLDER / "sachs_pathways.gmt").read_text().splitlines()]
    return pd.read_csv(_FOLDER / "sachs.csv"), graph, {line[0]: line[2:] for line in lines}
