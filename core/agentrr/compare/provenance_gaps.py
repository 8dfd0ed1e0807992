"""What a recording lacks that could hold the source of a value."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from agentrr.compare.provenance_passages import Passage, is_attachment
from agentrr.model import History, Part, Run, Span, gaps, unseen_links

ATTACHMENT, NOT_IN_REQUEST = "attachment", "not_in_request"
_MESSAGES = {
    ATTACHMENT: "an image, a file or a hosted tool's work, which cannot be searched",
    NOT_IN_REQUEST: "the request as recorded lacks the value, and may be only the newest messages",
    "provider_state": "the provider held the earlier messages",
    "earlier_reply": "it was sent a reply whose model call is not recorded",
    "program": "no recorded reply has the value, so the program may have supplied it",
    "no_definitions": "tool definitions not recorded",
    "no_prompt": "no system prompt or tool definitions recorded",
}
_LOSSY = (gaps.NO_INPUT, gaps.CUT_INPUT, gaps.REDACTED, gaps.DROPPED)
_STATEFUL_PARAMS = ("previous_response_id", "conversation", "cached_content")


class BlindSpot(NamedTuple):
    run: Run
    step: str
    code: str

    @property
    def message(self) -> str:
        return _MESSAGES.get(self.code) or gaps.describe(self.code)

    @property
    def is_minor(self) -> bool:
        """Many recordings lack these, and they seldom hold the values of a case."""
        return self.code in ("no_definitions", "no_prompt")


class GapFinder:
    def __init__(self) -> None:
        self._in_messages: dict[History, tuple[str, ...]] = {}

    def in_request(self, call: Span) -> list[str]:
        """The codes of what a model call was given and the recording does not have."""
        known = self._in_messages
        for link in unseen_links(call.history, known):
            before = known[link.previous] if link.previous else ()
            known[link] = tuple(dict.fromkeys((*before, *_in_parts(link.message.parts))))
        codes = [gap for gap in call.gaps if gap in _LOSSY]
        codes += known[call.history] if call.history else [gaps.NO_INPUT]
        codes += [ATTACHMENT for part in call.reply or () if is_attachment(part)]
        codes += ["provider_state" for name in _STATEFUL_PARAMS if (call.params or {}).get(name)]
        return list(dict.fromkeys(codes))

    def behind(self, source: Passage) -> list[BlindSpot]:
        """What a passage that seems to be a source may have copied from."""
        call, codes = source.step, []
        if source.role == "reply" and call is not None:
            codes = self.in_request(call)
            if call.history and call.tools is None and any(s.calls for s in source.run.spans):
                has_prompt = any(message.role == "system" for message in call.history.messages())
                codes.append("no_definitions" if has_prompt else "no_prompt")
        elif source.role in ("arguments", "outcome"):
            codes = ["program"]
        elif source.speaker in ("assistant", "unknown"):
            codes = ["earlier_reply" if source.speaker == "assistant" else gaps.CUT_INPUT]
        return [BlindSpot(source.run, source.label, code) for code in codes]


def _in_parts(parts: Iterable[Part]) -> Iterator[str]:
    for part in parts:
        content, is_result = part.content or "", part.type == "tool_result"
        if part.type == "missing" or (is_result and part.content is None):
            yield gaps.CUT_INPUT
        elif gaps.REDACTION_MARK in content:
            yield gaps.REDACTED
        elif is_attachment(part) or (is_result and '"base64"' in content):
            yield ATTACHMENT
