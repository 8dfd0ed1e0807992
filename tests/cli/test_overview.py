"""The report on a whole store."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from agentrr_cli import options
from agentrr_cli.report.overview import overview_html, overview_markdown, store_overview
from support.traffic import ingest, many, run, tool

HOSTILE = "</title></svg><script>alert(1)</script>[x](y)"


def overview(**flags):
    store = Path(".agentrr")
    return store_overview(options.finder(store).catalog, store, None, **flags)


def test_it_says_what_triage_and_drift_say_and_charts_it(agentrr):
    ingest(
        agentrr,
        many(6, "good", tool("search", ["a"]), at=0),
        many(3, "empty", tool("search", []), at=9, outcome="decline"),
        run("odd", tool(HOSTILE, error=HOSTILE), at=9, outcome=HOSTILE, task=HOSTILE),
    )
    report = overview(success="outcome->>'decision' = 'approve'")
    html, markdown = overview_html(report), overview_markdown(report)
    assert report.headline == "4 of 10 runs (40%) show a failure"
    for page in (html, markdown):
        assert agentrr.json("triage")["failures"][0]["command"] in page
        assert "search came back empty" in page and "pass^2=0.417" in page
    assert "<script" not in html and "<script" not in re.sub("`[^`]*`", "", markdown)

    charts = [ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", html, re.S)]
    times, groups, _, tree = (
        [(box[0].text, float(box.get("width")), box.get("style")) for box in chart.iter("rect")]
        for chart in charts
    )
    assert [title for title, _, style in times if "red" in style] == [
        "2027-01-15 08:00:09: 4 of 4 runs"
    ]
    most, least = (width for _, width, style in groups if "red" in style)
    assert most == pytest.approx(3 * least, abs=0.2)
    assert "search: 9 runs (90%)" in [title for title, _, _ in tree]


def test_report_with_no_run_is_on_the_store(agentrr):
    ingest(
        agentrr,
        many(6, "good", tool("search", ["a"]), at=0),
        many(4, "empty", tool("search", []), at=9, outcome="decline"),
    )
    assert agentrr.json("report", "-o", "day.html") == {
        "path": "day.html",
        "format": "html",
        "headline": "4 of 10 runs (40%) show a failure",
        "ok": True,
    }
    assert "<svg" in Path("day.html").read_text()
    asked = "--decision", "decision", "--by", "input", "--success", "outcome LIKE '%approve%'"
    printed = agentrr("report", *asked).out
    assert printed.startswith("# 4 of 10 runs") and "pass^2=0.333" in printed
    chosen = agentrr("report", "--where", "outcome LIKE '%approve%'").out
    assert chosen.startswith("# No failure pattern in 6 runs")
    assert "name no run" in agentrr("report", "good-0", "--where", "true", code=2).err
    assert "two runs" in agentrr("report", "--level", "exact", code=2).err
    assert "checks no signature" in agentrr("report", "--signers", "day.html", code=2).err

    Path(".agentrr/cut.zip").write_bytes(b"")
    assert agentrr.json("report", "-o", "day.md", code=2)["ok"] is False
    assert "is damaged, and its runs are left out" in Path("day.md").read_text()


def test_an_empty_store_gives_no_report(agentrr):
    assert "holds no runs" in agentrr("report", "-o", "day.html", code=2).err
    assert not Path("day.html").exists()


def test_one_run_without_times_or_tools(agentrr):
    ingest(agentrr, run("only"))
    html = overview_html(overview())
    assert "No failure pattern in 1 run" in html and "no task has two runs" in html
