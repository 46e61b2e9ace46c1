import gzip

import pytest

import bayesieve as bs

GEO = """\
!Series_title\t"A study"

!Sample_title\t"first"\t"second"
!Sample_geo_accession\t"GSM1"\t"GSM2"
!Sample_characteristics_ch1\t"age: 58"\t"er: neg"
!Sample_characteristics_ch1\t"er: pos"\t""
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"
"121_at"\t10.5\t1.234
007\tnull\t
!series_matrix_table_end
"""


@pytest.fixture(params=["plain", "gzipped from Windows"])
def saved(request, tmp_path):
    def saved(text):
        if request.param == "plain":
            (path := tmp_path / "file.txt").write_text(text)
        else:
            content = text.replace("\n", "\r\n").encode("utf-8-sig")
            (path := tmp_path / "file.txt.gz").write_bytes(gzip.compress(content))
        return path

    return saved


def edges(graph):
    return sorted("-".join(sorted(edge)) for edge in graph.edges)


def test_gmt_skips_blank_lines_and_keeps_sets_of_one_name_apart(saved):
    text = "P\tx\tA\tB\t\t\n\nQ\t\tNA\t 007 \tNA\nP\ty\tB\tA\nP\tz\tC\n"
    assert bs.read_gmt(saved(text)) == {"P": ["A", "B"], "Q": ["NA", "007"], "P (2)": ["C"]}


def test_sif_has_several_targets_a_line_and_lone_nodes(saved):
    graph = bs.read_sif(saved("A pp B C\n\nD\nB  pd  A\n"))
    assert edges(graph) == ["A-B", "A-C"] and "D" in graph
    assert edges(bs.read_sif(saved("RAS family\tbinds to\tB\n"))) == ["B-RAS family"]


@pytest.mark.parametrize(
    "text",
    [
        "A\tNA\tRepression\t1\nNA\t007\tUnknown\t2;3\n",
        "source,target\nA,NA\n007,NA\nNA,A\n",
        "# a comment, with a comma\nA NA\nNA 007\n",
        "Exported;today\n\nscore;Gene 1;Gene 2\n0,5;A;NA\n1;NA;007\n",
        "#node1\tnode2\nA\tNA\nNA\t007\n",
        '"","from","to"\n"1","A","NA"\n"2","NA","007"\n',
    ],
)
def test_edge_lists_with_or_without_a_header(saved, text):
    assert edges(bs.read_edges(saved(text))) == ["007-NA", "A-NA"]


def test_the_ends_of_an_edge_can_be_named(saved):
    path = saved("id,bait,prey\n1,A,B\n")
    assert edges(bs.read_edges(path, columns=("bait", "prey"))) == ["A-B"]
    with pytest.raises(bs.InputError, match="no header"):
        bs.read_edges(path, columns=("bait", "catch"))


def test_geo_gives_samples_by_probes_and_characteristics_by_key(saved):
    X, samples = bs.read_geo(saved(GEO))
    assert X["121_at"].to_dict() == {"GSM1": 10.5, "GSM2": 1.234}
    assert X["007"].isna().all()
    assert samples["er"].to_dict() == {"GSM1": "pos", "GSM2": "neg"}
    assert samples["age"].fillna(-1).tolist() == [58, -1]


@pytest.mark.parametrize(
    ("reader", "text", "cause"),
    [
        ("read_gmt", "P,x,A,B\n", "line 1.*tabs"),
        ("read_gmt", "\n", "no gene sets"),
        ("read_sif", "A pp B\nA B\n", "line 2.*read_edges"),
        ("read_sif", "A,pp,B\n", "no edges"),
        ("read_edges", "A,B\nC,\nD,E\n", "line 2.*two names"),
        ("read_edges", "source,target\n", "no edges"),
        ("read_geo", "id,A\ns1,1\n", "not a GEO series matrix"),
        ("read_geo", GEO.removesuffix("!series_matrix_table_end\n"), "stops before the end"),
        ("read_geo", GEO.replace("\t1.234", ""), "line 9"),
        ("read_geo", GEO.split('"121_at"')[0] + "!series_matrix_table_end", "no measurements"),
    ],
)
def test_a_faulty_file_is_refused_by_its_cause(saved, reader, text, cause):
    with pytest.raises(bs.InputError, match=cause):
        getattr(bs, reader)(saved(text))
