"""A Parquet footer must be true, since query engines trust it to skip rows."""

import duckdb
import pyarrow.parquet as pq

from agentrr.bundle.parquet import footer
from support.corruptions import FORGERIES, rewrite_footer
from support.driver import write_lines
from support.signed_bundles import codes, rebuild_checksums


def test_a_footer_may_claim_nothing_that_could_mislead_an_engine(agentrr, bundle):
    path = next(bundle.glob("spans/*"))
    honest = path.read_bytes()
    for name, forgery in FORGERIES.items():
        path.write_bytes(honest)
        rewrite_footer(path, forgery)
        rebuild_checksums(bundle)
        assert codes(agentrr.json("verify", code=1)) == {"statistics_mismatch"}, name


def test_the_older_bounds_do_hide_rows_from_duckdb(agentrr, bundle):
    path = next(bundle.glob("spans/*"))
    count = f"SELECT count(*) FROM '{path.absolute()}' WHERE pos = 3"
    assert duckdb.connect().sql(count).fetchall() == [(5,)]

    def forge(file, group, chunk):
        group["columns"][1]["meta_data"]["statistics"] = {"min": bytes(8), "max": bytes(8)}

    rewrite_footer(path, forge)
    rebuild_checksums(bundle)
    assert duckdb.connect().sql(count).fetchall() == [(0,)]
    assert "statistics of column pos" in agentrr("verify", code=1).words


def test_true_statistics_from_another_writer_are_accepted(agentrr, bundle):
    root = agentrr.json("verify")["bundles"][0]["root"]
    for path in bundle.rglob("*.parquet"):
        pq.write_table(pq.read_table(path), path, row_group_size=3)
    rebuild_checksums(bundle)
    assert agentrr.json("verify", "--root", root)["ok"]


def test_the_writer_drops_footer_fields_that_the_format_does_not_know(agentrr, bundle):
    path = next(bundle.glob("spans/*"))
    honest = path.read_bytes()
    rewrite_footer(path, FORGERIES["distinct count"])
    assert path.read_bytes() != honest
    assert footer.without_unknown_fields(path.read_bytes()) == honest


def test_a_table_with_no_rows_is_no_damage(agentrr):
    agentrr("ingest", write_lines("tools.jsonl", [{"run_id": "r", "kind": "tool"}]))
    assert agentrr.sql("SELECT count(*) FROM messages") == [(0,)]
    assert agentrr.json("verify")["ok"]
