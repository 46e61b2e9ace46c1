"""What a cell or a name says: a number, a missing value, an id, or a note on a gene."""

import re

MISSING = (
    *("", "na", "n/a", "#n/a", "<na>", "nan", "null"),
    # TCGA's and cBioPortal's clinical tables, and those of the Genomic Data Commons
    *("[not available]", "[not applicable]", "[not evaluated]", "[not reported]"),
    *("[not requested]", "[unknown]", "[pending]", "[discrepancy]", "[completed]", "'--"),
)
NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)?([.,]\d+)*([eE][-+]?\d+)?(?<=\d)")
_DRESSING = re.compile(r"[\s'%()<>$€£−]")  # 12% is a faulty number, not a sample's name
ID_NAME = re.compile(
    r"|unnamed: 0|id|id_ref|row\.?names?|(sample|patient|subject)([ _.]?(id|name))?", re.IGNORECASE
)
TOTAL = re.compile(r"((grand )?totals?|sum|summe|mean|average):?", re.IGNORECASE)
GENE_ID = re.compile(
    r"(hugo|hgnc|mgi|gene)?[ _.]?symbols?|(external[ _.])?gene[ _.]?(ids?|names?)|genes?"
    r"|(entrez|ensembl|refseq|unigene|uniprot)([ _.]?(gene|transcript))?([ _.]?ids?)?"
    r"|(locus|transcript|probe|probe[ _.]?set|feature|entity[ _.]stable)[ _.]?id(s|\(s\))?"
    r"|composite[ .]element[ .]ref",
    re.IGNORECASE,
)
COUNTER = re.compile(
    r"_*(no_feature|too_low_aQual|not_aligned|alignment_not_unique)|_+ambiguous"  # HTSeq
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"  # STAR
    r"|X__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)",  # HTSeq, via R
    re.IGNORECASE,
)
"""The rows in which read counters tally the reads that belong to no gene."""


def is_number(cell: str) -> bool:
    """Whether the cell is meant as a number, with either decimal mark."""
    return bool(NUMBER.fullmatch(_DRESSING.sub("", cell)))


def is_word(cell: str) -> bool:
    """Whether the cell is neither a number nor missing."""
    return not is_number(cell) and cell.strip().lower() not in MISSING
