"""Matrices of genes, as portals and read counters write them."""

import io

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayesieve as bs

pytestmark = pytest.mark.filterwarnings("error::bayesieve.BayesieveWarning")

GENES = pd.DataFrame(
    [[1.0, 20, 3], [40, 5, 6], [7, 8, 90]], ["ESR1", "TP53", "GATA3"], ["s1", "s2", "s3"]
)


def text(first="gene", above="", below="", **notes):
    table = pd.concat([pd.DataFrame(notes, GENES.index), GENES.astype(int)], axis=1)
    return above + table.to_csv(sep="\t", index_label=first) + below


def assert_clean(frame):
    pd.testing.assert_frame_equal(frame, GENES.T, check_names=False)


SHIPPED = {
    "cBioPortal": (text("Hugo_Symbol", Entrez_Gene_Id=[2099, 7157, None]), "Entrez_Gene_Id"),
    "GISTIC": (text("Gene Symbol", **{"Locus ID": 1, "Cytoband": "6q25"}), "Locus ID"),
    "GCT 1.2": (text("Name", "#1.2\n3\t3\n", Description=[1, 2, 3]), "Description"),
    "GCT 1.2 from Excel": (text("NAME", "#1.2\t\t\t\t\n3\t3\t\t\t\n", x="na"), "'x'"),
    "GCT 1.3": (
        text("id", "#1.3\n3\t3\t2\t1\n", a=1, b=2).replace("ESR1", "dose\tna\tna\t1\t2\t3\nESR1"),
        "'dose'|'a', 'b'",
    ),
    "featureCounts": (
        text(
            "Geneid",
            '# Program:featureCounts v2.0.8; Command:"featureCounts" "-a" "x.gtf"\n',
            Chr=["1;1", "2", "X"],
            Start=["1,5", 7, 9],
            End=99,
            Strand="+",
            Length=[10, 20, 30],
        ),
        "'Chr', 'Start', 'End', 'Strand', 'Length'",
    ),
    "HTSeq": (text(below="__no_feature\t9\t9\t9\n__ambiguous\t1\t2\t3\n"), "__no_feature"),
    "early HTSeq": (text(below="no_feature\t9\t9\t9\nambiguous\t1\t2\t3\n"), "'ambiguous'"),
    "STAR": (text().replace("ESR1", "N_unmapped\t9\t9\t9\nESR1"), "N_unmapped"),
    "Firehose": (
        text("Hybridization REF").replace("ESR1", "gene_id\tcount\tcount\tcount\nESR1"),
        "gene_id",
    ),
    "any column of words": (text(remark=["a", "b", "c"]), "remark"),
    "DESeq2": (text(baseMean=[0.5, 1, 2], padj=0.1), "'baseMean', 'padj'"),
}


@pytest.mark.parametrize("form", SHIPPED)
def test_annotation_is_left_out_and_named(read, form):
    content, named = SHIPPED[form]
    with pytest.warns(bs.BayesieveWarning, match=named):
        assert_clean(read(content, samples="columns"))


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_annotation_is_left_out_of_every_format(read, name):
    table, file = GENES.assign(ENTREZ_GENE_ID=[1, 2, 3]), io.BytesIO()
    table.to_excel(file) if name == "a.xlsx" else table.to_parquet(file)
    with pytest.warns(bs.BayesieveWarning, match="ENTREZ_GENE_ID"):
        assert_clean(read(file.getvalue(), name, samples="columns"))


def test_a_matrix_that_was_turned_over_loses_its_annotation_too(read):
    table = GENES.assign(Entrez_Gene_Id=[1, 2, 3]).T.assign(__no_feature=9)
    with pytest.warns(bs.BayesieveWarning, match="Entrez_Gene_Id|no_feature"):
        assert_clean(read(table.to_csv()))
    with pytest.warns(bs.BayesieveWarning, match="samples='columns'"):
        read(SHIPPED["cBioPortal"][0])


def test_a_sample_does_not_name_the_genes_in_silence(read):
    assert_clean(read(GENES.assign(symbol=GENES.index).to_csv(index=False), samples="columns"))
    with pytest.warns(bs.BayesieveWarning, match="'s1', which may be a sample"):
        read(GENES.to_csv(index=False), samples="columns")


def test_samples_that_only_resemble_annotation_are_kept(read):
    assert len(read("gene,Start,End\nA,1,2\n", samples="columns")) == 2
    assert len(read("trait,p,q,r\nage,NA,50,61\nsex,F,M,F\n", samples="columns")) == 3


def test_the_outcomes_ids_settle_which_columns_are_samples(read):
    content = text(tau=[0.1, 0.2, 0.3]).replace("s3", "Length")
    with pytest.warns(bs.BayesieveWarning, match="lack of an outcome .*'tau'"):
        frame = read(content, samples="columns", sample_ids=["Length", "s2", "s1", "s9"])
    assert_clean(frame.rename(index={"Length": "s3"}))
    with pytest.raises(bs.InputError, match="outcomes are for 'p1'"):
        read(content, samples="columns", sample_ids=["p1"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text("id", "#1.3\n4\t3\t0\t0\n"), "states 4 genes"),
        ("A1BG\t12\t30\nA2M\t5\t6\n__no_feature\t7\t8\n", "no header"),
        ("N_unmapped\t12\t30\nA2M\t5\t6\n", "no header"),
        (text(below="TP53\t1\t2\t3\n"), "repeats the row names 'TP53'.*repeated="),
        (text(below="\t1\t2\t3\n"), "without a name, after 'GATA3'.*repeated="),
        *(
            (text(below=f"{date}\t1\t2\t3\n"), "SEPT2.*repeated=")
            for date in ("2-Sep", "Sep-02", "01. Mrz", "1-Mar-20", "2020-09-02", "9/2/2020")
        ),
    ],
)
def test_a_faulty_matrix_is_refused_by_its_cause(read, content, cause):
    with pytest.raises(bs.InputError, match=cause):
        read(content, samples="columns")


def test_true_dates_and_genes_that_resemble_them_are_kept(read):
    assert read("id,Oct-4,SEPT2,DEC1\na,1,2,3\n").shape == (1, 3)
    assert read("id,age,Jan-20,Feb-20,Mar-20\na,1,2,3,4\n").shape == (1, 4)
    assert read("day,A\n2-Sep,1\n3-Sep,2\n").index.tolist() == ["2-Sep", "3-Sep"]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("first", [1, 2]), ("highest", [5, np.nan]), ("mean", [3, np.nan]), ("sum", [6, np.nan])],
)
@pytest.mark.parametrize("samples", ["rows", "columns"])
def test_repeated_and_blank_symbols_follow_the_rule(read, rule, expected, samples):
    rows = ["id,s1,s2", "B,1,2", ",7,7", "A,3,4", "B,5,NA", "NA,8,8", "NA,9,9", "1-Mar,0,0"]
    if samples == "rows":
        rows = [",".join(cells) for cells in zip(*(row.split(",") for row in rows), strict=True)]
    with pytest.warns(bs.BayesieveWarning, match=rf"lack of a name \(4\)|rule '{rule}': 'B'"):
        frame = read("\n".join(rows), samples=samples, repeated=rule)
    assert frame.columns.tolist() == ["B", "A"]
    np.testing.assert_array_equal(frame.T, [expected, [3, 4]])


def test_each_part_of_an_h5ad_file(tmp_path):
    values, path = GENES.T.to_numpy(), tmp_path / "a.h5ad"
    cells = anndata.AnnData(
        sparse.csr_matrix(values, dtype=np.float32),
        pd.DataFrame({"line": pd.Categorical(list("aba"))}, GENES.columns),
        pd.DataFrame(index=GENES.index),
        layers={"twice": 2 * values},
    )
    cells.write_h5ad(path)
    assert_clean(bs.read_table(path))
    assert_clean(bs.read_table(path, layer="twice") / 2)
    assert bs.read_table(path, layer="obs")["line"].to_dict() == {"s1": "a", "s2": "b", "s3": "a"}
    with pytest.raises(bs.InputError, match=r"no matrix 'raw'.*'twice'"):
        bs.read_table(path, layer="raw")
    cells.raw = cells
    cells[:, :1].copy().write_h5ad(path)
    assert_clean(bs.read_table(path, layer="raw"))
    path.write_text("not HDF5")
    with pytest.raises(bs.InputError, match="Cannot read"):
        bs.read_table(path)
