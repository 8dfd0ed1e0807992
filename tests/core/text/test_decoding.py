"""Text in other encodings than UTF-8, and UTF-8 that is damaged."""

import gzip
import io
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrr.errors import AgentrrError
from agentrr.text.decoding import detect_encoding, read_text
from support.driver import FIXTURES
from support.reading import FORMATS, read

ROWS = {
    "csv": "r,track,{}\n",
    "log": "run_id=r tool=track result={}\n",
    "jsonl": '{{"run_id": "r", "tool": "track", "result": "{}"}}\n',
}
each_form = pytest.mark.parametrize("form", ROWS)


def text_of(form, *results):
    header = "run_id,tool,result\n" if form == "csv" else ""
    return header + "".join(map(ROWS[form].format, results))


def outputs(data, tmp_path):
    result = read(data, tmp_path / "log")
    return [span.output for run in result.runs for span in run.steps], result.rejects


@each_form
@pytest.mark.parametrize(
    "encoding", ["cp1252", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_one_accented_letter_is_read_alike_in_every_form(form, encoding, tmp_path):
    data = text_of(form, "Zoë").encode(encoding)
    assert outputs(data, tmp_path) == outputs(gzip.compress(data), tmp_path) == (["Zoë"], [])


@each_form
def test_the_first_accented_letter_may_come_late(form, tmp_path):
    data = text_of(form, *["word " * 8000 + "end"] * 30, "Zoë").encode("cp1252")
    found, rejects = outputs(data, tmp_path)
    assert (found[-1], rejects) == ("Zoë", [])


@pytest.mark.parametrize("word", ["ë", "ëë", "€", "„groß“", "½ ±", "\xa0", "þÿ", "é è à", "É”ë"])
def test_short_windows_text(word):
    assert detect_encoding(io.BytesIO(f"a={word}\n".encode("cp1252"))) == "cp1252"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("start", ["\x1b[32m12:00\x1b[0m ", "März 日本語 "])
def test_colours_and_other_scripts_do_not_hide_the_encoding(start, encoding):
    data = (start + text_of("log", "x") * 3).encode(encoding, "surrogatepass")
    assert detect_encoding(io.BytesIO(data)) == encoding


def test_a_character_across_two_blocks_is_still_utf8():
    for before in range(2**18 - 4, 2**18 + 1):
        assert detect_encoding(io.BytesIO(("a" * before + "日本 x").encode())) == "utf-8"


@each_form
def test_a_damaged_line_costs_only_its_record(form, tmp_path):
    found, (reason,) = outputs(text_of(form, "Zoë", "#").encode().replace(b"#", b"\xff"), tmp_path)
    assert found == ["Zoë"] and "not UTF-8 at byte" in reason


@each_form
def test_a_line_cut_within_a_character_costs_only_its_record(form, tmp_path):
    data = text_of(form, "Zoë", "Zoë").encode()
    found, rejects = outputs(data[: data.rindex(b"\xab")], tmp_path)
    assert (found, len(rejects)) == (["Zoë"], 1)


def test_nul_bytes_do_not_make_a_log_utf16(tmp_path):
    found, rejects = outputs(bytes(5000) + text_of("jsonl", "Zoë").encode(), tmp_path)
    assert (found, len(rejects)) == (["Zoë"], 1)


def test_another_encoding_is_said_wherever_a_file_is_read(agentrr):
    Path("a.jsonl").write_bytes(text_of("jsonl", "Zoë").encode("cp1252"))
    Path("b.jsonl").write_bytes(text_of("jsonl", "Zoë").encode())
    assert "Encoding a.jsonl is read as cp1252" in agentrr("ingest", "a.jsonl").words
    for flags in ([], ["--dry-run"]):
        sources = agentrr.json("ingest", "a.jsonl", "b.jsonl", *flags)["sources"]
        assert [source.get("encoding") for source in sources] == ["cp1252", None]
    for flags in ([], ["--json"]):
        error = agentrr("diff", "a.jsonl", "b.jsonl", *flags).err
        assert "a.jsonl is read as cp1252" in error and "b.jsonl" not in error


def test_the_encoding_can_be_named_and_is_kept_for_reading_again(agentrr):
    Path("a.csv").write_bytes(text_of("csv", "Зоя").encode("cp1251"))
    binary = FORMATS / "otlp-protobuf" / "request.pb", FORMATS / "parquet" / "phoenix.parquet"
    report = agentrr.json("ingest", "a.csv", *binary, "--encoding", "windows-1251")
    assert "Зоя" in json.dumps(agentrr.json("show", "a"), ensure_ascii=False)
    for sources in (report["sources"], agentrr.json("ingest", report["bundle"])["sources"]):
        assert [source.get("encoding") for source in sources] == ["cp1251", None, None]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("klingon", "the encoding klingon is not known"),
        ("base64", "the encoding base64 is not known"),
        ("ascii", "a.csv: line 3 is not ascii (byte 0xeb)"),
        ("utf-16", "a.csv: line 1 is not utf-16"),
    ],
)
def test_a_wrong_encoding_names_the_cause(agentrr, name, message):
    Path("a.csv").write_bytes(text_of("csv", "Ann", "Zoë").encode("cp1252"))
    assert message in agentrr("ingest", "a.csv", "--encoding", name, code=2).err


def test_a_mapping_is_decoded_like_a_log(agentrr):
    log, mapping = (FIXTURES / "mapped" / f"own-keys.{suffix}" for suffix in ("jsonl", "toml"))
    Path("map.toml").write_bytes(f"# Zoë's\n{mapping.read_text()}".encode("cp1252"))
    assert "map.toml is read as cp1252" in agentrr("ingest", log, "--map", "map.toml").err
    Path("map.toml").write_bytes("# Zoë\n".encode() + b"# \xff\n")
    with pytest.raises(AgentrrError, match="line 2 is not utf-8"):
        read_text(Path("map.toml"))


def test_a_damaged_first_accent_is_reported_and_can_be_overruled(agentrr):
    Path("a.jsonl").write_bytes(text_of("jsonl", "Ann", "#").encode().replace(b"#", b"\xff"))
    assert "a.jsonl is read as cp1252" in agentrr("ingest", "a.jsonl", "--dry-run").words
    assert agentrr.json("ingest", "a.jsonl", "--encoding", "utf-8")["rejected"] == 1


@settings(max_examples=300)
@given(st.text(), st.integers(1, 200))
def test_valid_utf8_is_never_taken_for_anything_else(text, times):
    data = ("note=" + text * times).encode()
    assert detect_encoding(io.BytesIO(data)) == "utf-8"
