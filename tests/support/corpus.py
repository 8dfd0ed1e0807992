"""Other people's files, which lie outside the repository. Only tests/corpus/ reads them."""

import csv

from support.driver import ROOT

CORPUS = ROOT.parent / "shared" / "corpus"
PUBLIC = CORPUS / "public"


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def public_files(*formats):
    """The rows of the corpus's list that have one of these formats."""
    if not CORPUS.is_dir():
        return []
    return [row for row in table(PUBLIC / "SOURCES.tsv") if row["format"] in formats]
