import pytest

from support.driver import STACKS


@pytest.fixture(params=STACKS)
def stack(request, agentrr, monkeypatch):
    """Each stack's name. A tool of its agent that really runs writes to ran.txt."""
    monkeypatch.delenv("VARIANT", raising=False)
    monkeypatch.setenv("TOOL_LOG", "ran.txt")
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "unused")
    return request.param
