"""Which function carries out a tool, as told from source code."""

import ast
import textwrap

import pytest

from agentrr.replay.tools.hook.functions import FunctionIndex

PAYMENTS = """
    class Payments:
        def send(self, amount): ...
    class Mail:
        def send(self, text): ...
    def pay(amount): ...
"""


def found(source, names=("refund",)):
    files = {"/shop/app.py": source, "/shop/money.py": PAYMENTS}
    trees = {path: ast.parse(textwrap.dedent(text)) for path, text in files.items()}
    return [d.qualified for each in FunctionIndex(trees).find(names).values() for d in each]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def make():\n  @tool('refund')\n  def _go(): ...", ["make._go"]),
        ("@function_tool(name_override='refund')\ndef go(): ...", ["go"]),
        ("NAME = 'refund'\n@server.tool(name=NAME)\ndef go(): ...", ["go"]),
        (
            "class R(BaseTool):\n  name: str = 'refund'\n  def run(s): ...\n"
            "  def _run(s): ...\n  async def _arun(s): ...",
            ["R._run", "R._arun"],
        ),
        ("class R:\n  name: str = Field(default='refund')\n  def forward(s): ...", ["R.forward"]),
        (
            "class R:\n  def __init__(s): super().__init__(name='refund')\n  def run(s): ...",
            ["R.run"],
        ),
        ("class R:\n  @property\n  def name(s): return 'refund'\n  def call(s): ...", ["R.call"]),
        (
            "from money import Payments\nTool.from_function(Payments(c).send, name='refund')",
            ["Payments.send"],
        ),
        ("import money\np = money.Payments()\nTool(name='refund', func=p.send)", ["Payments.send"]),
        (
            "from money import Payments\ndef b(p: Payments): Tool('refund', p.send)",
            ["Payments.send"],
        ),
        ("from money import pay\ntool('refund')(partial(pay, 1))", ["pay"]),
        (
            "def make(c):\n  def go(): ...\n  return go\nTool(name='refund', func=make(c))",
            ["make.go"],
        ),
        ("import money\nTOOLS = {'refund': money.pay}", ["pay"]),
        ("import money\nTOOLS = [{'name': 'refund', 'handler': money.pay}]", ["pay"]),
        ("from money import pay as refund", ["pay"]),
        ("def go(): ...\ngo.__name__ = 'refund'", ["go"]),
        ("class Db:\n  def refund(s): ...\n@tool\ndef refund(): ...", ["refund"]),
        ("def refund(): ...\ndef show(): ...\nFORMATS = {'refund': show}", ["refund"]),
    ],
)
def test_a_function_is_found_by_the_name_that_the_code_gives_it(source, expected):
    assert found(source) == expected


@pytest.mark.parametrize(
    "source",
    [
        "from stripe import client\nTool(name='refund', func=client.pay)",
        "def build(either): Tool(name='refund', func=either.send)",
        "def go(): ...\nTool(name='refund', func=go)\nTool(name='charge', func=go)",
        "def a(): ...\ndef b(): ...\nTOOLS = {'refund': a}\nUNDO_TOOLS = {'refund': b}",
        "def show(): ...\nFORMATS = {'refund': show}",
        "def on_error(): ...\nTool(name='refund', func=library.f, handle_tool_error=on_error)",
        "@app.post('refund')\ndef route(): ...",
        "a = b\nb = a\nTool(name='refund', func=a)",
    ],
    ids=[
        "a library's",
        "two owners",
        "shared",
        "two tables",
        "formatters",
        "a callback",
        "a route",
        "a cycle",
    ],
)
def test_no_function_is_chosen_in_doubt(source):
    assert found(source, ("refund", "charge")) == []
