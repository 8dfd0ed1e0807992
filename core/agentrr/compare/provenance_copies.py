"""The passages that hold one value, and which of them each may have copied it from."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from operator import attrgetter

from agentrr.compare.provenance_gaps import ATTACHMENT, GapFinder
from agentrr.compare.provenance_passages import Mention, Passage, Passages, Role
from agentrr.diff import vocabulary
from agentrr.model import History, Message, Part, Run, Span, text_in, unseen_links
from agentrr.text.spellings import Spellings
from agentrr.text.words import name_words, word_list

_MOST_MATCHES = 20  # in one text, weighed for the best to quote
_PLACES = {"input", "output", "content", "text"}  # as a field's name, these say nothing
_ORDER = attrgetter("order")
_NEAR = 30  # characters searched for the word next to a value


class Copies:
    def __init__(self, passages: Passages, wanted: Spellings, use: Mention | None = None) -> None:
        """`use` is where the value was used. Its neighbouring words pick among several matches."""
        self.passages, self.wanted, self.gaps = passages, wanted, GapFinder()
        self._context = _context(use) if use else set()
        self._sent: dict[History, tuple[Passage, ...]] = {}

    @cached_property
    def mentions(self) -> dict[Passage, Mention]:
        """Each passage that holds the value, in order, with the best place in it."""
        best = (
            (p, max(self._places(p), key=self._fit, default=None)) for p in self.passages.listed
        )
        return {passage: mention for passage, mention in best if mention is not None}

    @cached_property
    def _holders(self) -> list[Passage]:
        return sorted(self.mentions, key=_ORDER)

    def _places(self, passage: Passage) -> Iterator[Mention]:
        for keys, text in passage.fields:
            for extent in islice(self.wanted.extents(text), _MOST_MATCHES):
                yield Mention(passage.run, passage.label, keys, text, *extent)

    def _fit(self, mention: Mention) -> tuple[bool, bool]:
        return self.is_borne_out(mention), mention.match == mention.text

    def is_borne_out(self, mention: Mention) -> bool:
        return not self._context.isdisjoint(_context(mention))

    def in_longer_token(self, before: Passage | None = None) -> list[Mention]:
        """The first place, if any, where the value is a piece of something else."""
        for passage in self.passages.listed[: before.order if before else None]:
            for keys, text in passage.fields:
                if extent := self.wanted.token_around(text):
                    return [Mention(passage.run, passage.label, keys, text, *extent)]
        return []

    def copied_from(self, passage: Passage) -> list[Passage]:
        run, step = passage.run, passage.step
        earlier = self._holders[: bisect_left(self._holders, passage.order, key=_ORDER)]
        found: list[Passage] = []
        if passage.link is not None:
            found = self._of_message(passage, passage.link, earlier)
        elif passage.role == "outcome":
            made = [other for other in _made(earlier) if other.run is run]
            replies = [other for other in made if other.role == "reply"]
            found = replies[-1:] or made[-1:] or self.held(run, "input")
        elif step is not None and passage.role == "reply":
            found = self._of_reply(run, step, earlier)
        elif step is not None and passage.role == "result":
            start = self.passages.of_step[step, "arguments"].order
            during = _made(earlier[bisect_left(earlier, start, key=_ORDER) :])
            inner = [other for other in during if step in self.passages.tools_round(other.step)]
            found = inner[-1:] or self.held(step, "arguments")
        elif step is not None and passage.role == "arguments":
            asked = [] if step.caller is None else self.held(run.spans[step.caller], "reply")
            # Else the program made the call or added the argument, from anything that it had.
            had = (other for other in earlier if other.role not in ("arguments", "definitions"))
            found = asked or self._task_of(step) or list(had)
        return [other for other in found if other.order < passage.order]

    def held(self, owner: Span | Run, *roles: Role) -> list[Passage]:
        """Those of a step's or a run's own passages that hold the value."""
        own = (self.passages.of_step.get((owner, role)) for role in roles)
        return [passage for passage in own if passage is not None and passage in self.mentions]

    def given_to(self, call: Span) -> list[Passage]:
        return [*self._sent_in(call.history), *self.held(call, "definitions", "hosted")]

    def _sent_in(self, last: History | None) -> tuple[Passage, ...]:
        for link in unseen_links(last, self._sent):
            before = self._sent[link.previous] if link.previous else ()
            passage = self.passages.of_link[link]
            self._sent[link] = (*before, passage) if passage in self.mentions else before
        return self._sent[last] if last else ()

    def _task_of(self, step: Span | None) -> list[Passage]:
        """The arguments of the call that started a sub-agent."""
        tools = self.passages.tools_round(step)
        return [passage for tool in tools for passage in self.held(tool, "arguments")][:1]

    def _of_reply(self, run: Run, call: Span, earlier: list[Passage]) -> list[Passage]:
        given = self.given_to(call)
        others = (passage for passage in earlier if passage.role not in ("definitions", "input"))
        if set(self.gaps.in_request(call)) - {ATTACHMENT}:
            return [*given, *others] or earlier
        if given or call.history is None:
            return given
        # A log may have only the newest messages, and a provider may hold the earlier turns.
        said = [message for message in call.history.messages() if message.role == "assistant"]
        if not said:
            scope = self.passages.parent_tool.get
            return [p for p in others if p.step and scope(p.step) is scope(call)]
        replies = [span.reply for span in run.spans if span.reply]
        is_own_turn = any(_is_same_reply(said[0], reply) for reply in replies)
        return [passage for passage in others if passage.run is not run] if is_own_turn else []

    def _of_message(self, passage: Passage, link: History, earlier: list[Passage]) -> list[Passage]:
        message, call = link.message, passage.step
        if message.role in ("assistant", "tool"):
            same = next((other for other in reversed(earlier) if _repeats(message, other)), None)
            if same is not None or message.role == "tool":
                return [same] if same else []
            replies = [other for other in earlier if other.role == "reply"]
            return [*self._sent_in(link.previous)] or replies[-1:]
        made = _made(earlier)
        if task := self._task_of(call):
            return task
        asked = self.held(passage.run, "input")
        if message.role == "user" and asked and call is self.passages.first_call(passage.run):
            return []
        if message.role == "user" and (since := self._reply_before(passage, link)) is not None:
            # The user's own words, unless the program pasted in what happened since.
            return [other for other in made if other.order > since]
        # A prompt or an opening message, which the program may have filled in from anything.
        sent = self._sent_in(call.history if call else None)
        is_typed = any(other.speaker == "user" and other is not passage for other in sent)
        said = [p for p in earlier if p.speaker in (message.role, "user") and p.step is not call]
        return [*([] if is_typed else asked), *made, *said]

    def _reply_before(self, message: Passage, link: History) -> int | None:
        """The place of the reply that a message follows. None if it opens a conversation."""
        before = link.previous
        while before is not None and before.message.role != "assistant":
            before = before.previous
        if before is None:
            return None
        replies = [p for p in self.passages.listed[: message.order] if p.role == "reply"]
        same = (reply for reply in reversed(replies) if _repeats(before.message, reply))
        return next(same, replies[-1]).order if replies else -1


def _made(passages: Iterable[Passage]) -> list[Passage]:
    return [passage for passage in passages if passage.role in ("reply", "result")]


def _repeats(message: Message, passage: Passage) -> bool:
    if (step := passage.step) is None:
        return False
    if message.role == "assistant":
        return passage.role == "reply" and _is_same_reply(message, step.reply or ())
    ids = {part.id for part in message.parts}
    return passage.role == "result" and (None in ids or step.call_id in {*ids, None})


def _is_same_reply(message: Message, reply: Sequence[Part]) -> bool:
    sent, said = ({p.id for p in side if p.type == "tool_call"} for side in (message.parts, reply))
    return sent == said if sent else message.text.strip() == text_in(reply).strip()


def _context(mention: Mention) -> set[str]:
    """The words next to a value in a text, and those of its field's name."""
    text, start, end = mention.text, mention.start, mention.end
    before, after = (
        [word for word in word_list(side) if word not in vocabulary.FILLER]
        for side in (text[max(start - _NEAR, 0) : start], text[end : end + _NEAR])
    )
    name = next((key for key in reversed(mention.keys) if isinstance(key, str)), "")
    words = {*before[-1:], *after[:1], *name_words(name)} - _PLACES
    return {word.removesuffix("s") for word in words if len(word) > 2}
