"""Let an agent run on a redacted case: spell pseudonyms so that it takes them, and match them."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from agentrr.model import History, Message, Run, unseen_links
from agentrr.model.gaps import REDACTION_MARK
from agentrr.replay.network.exchanges import has_http, is_exchange

_AS_EXPORTED = re.compile(r"<([a-z]+):([0-9a-f]{16})>")
_PSEUDONYM = re.compile(r"<[a-z]+:[0-9a-f]{16}>|anon-[a-z]+-[0-9a-f]{16}(?:@example\.com)?")


def respelled(text: str) -> str:
    """With pseudonyms that pass through a shell and a URL, and a check of an e-mail address."""

    def spelled(found: re.Match[str]) -> str:
        return f"anon-{found[1]}-{found[2]}{'@example.com' if found[1] == 'email' else ''}"

    return _AS_EXPORTED.sub(spelled, text)


def open_to_own_values(run: Run, given: Iterable[str]) -> Run:
    """The run, with a wildcard in its requests for each pseudonym that the agent is never given.

    Such a value is in the agent's own code or settings, as a help desk's address in a prompt is,
    so the agent still sends the real one. `given` is its command and its input.
    """
    known = {found for text in given for found in _PSEUDONYM.findall(text)}
    own: set[str] = set()
    links: dict[History, History] = {}

    def sent(text: str) -> str:
        own.update(set(_PSEUDONYM.findall(text)) - known)
        return _PSEUDONYM.sub(lambda found: REDACTION_MARK if found[0] in own else found[0], text)

    spans, tools_run = [], has_http(run)
    for recorded in run.spans:
        span = replace(recorded, tools=recorded.tools and sent(recorded.tools))
        for link in unseen_links(span.history, links):
            parts = (replace(p, content=p.content and sent(p.content)) for p in link.message.parts)
            message = Message(link.message.role, tuple(parts))
            links[link] = History(link.previous and links[link.previous], message, link.length)
        span.history = span.history and links[span.history]
        if span.step or is_exchange(span):
            span.name, span.input = sent(span.name), span.input and sent(span.input)
            if not (tools_run and span.kind == "tool"):
                answers = [span.output, span.error, *(part.content for part in span.reply or ())]
                known.update(found for text in answers for found in _PSEUDONYM.findall(text or ""))
        spans.append(span)
    return replace(run, spans=spans) if own else run
