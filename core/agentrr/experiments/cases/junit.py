"""Results as JUnit XML, which CI servers read."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from agentrr.experiments.cases.running import CaseResult

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def _text(text: str) -> str:
    return _NOT_XML.sub(lambda mark: ascii(mark[0])[1:-1], text)


def junit_xml(results: Sequence[CaseResult], allow_open: bool) -> bytes:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="agentrr", tests=str(len(results)))
    for result in results:
        test = ElementTree.SubElement(suite, "testcase", classname="agentrr")
        test.attrib |= {"name": _text(result.name), "time": f"{result.seconds:.3f}"}
        if result.status == "passed":
            continue
        kind, tag = ("regression" if result.is_regression else "open"), "failure"
        if result.status == "error":
            kind = tag = "error"
        elif allow_open and not result.is_regression:
            tag = "skipped"
        message = _text("; ".join(result.judgement.messages))
        note = result.case.note if result.case else ""
        ElementTree.SubElement(test, tag, type=kind, message=message).text = _text(note)
    for name, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(name, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(root)
    data: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return data + b"\n"
