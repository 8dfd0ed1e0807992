"""Pass each request and tool call to the source of answers and the guard, and log it."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from agentrr.diff.requests import tools_by_name
from agentrr.model import Json, Span
from agentrr.replay.adapter import ProtocolAdapter
from agentrr.replay.server import answers, failures
from agentrr.replay.server.answers import LIVE, LiveAnswer, Miss, RecordedAnswer, RunRealTool
from agentrr.replay.server.exchange import Request, Response, Unservable, Wire
from agentrr.replay.tools.fill import with_result
from agentrr.replay.tools.guard import ToolGuard
from agentrr.replay.tools.hook.messages import ToolAnswer, ToolFinished, ToolReplayed
from agentrr.text.jsontext import dump_bytes, dumps, parsed, payload

LITERAL_ATTRIBUTE = "python.literal"  # a tool's result as a repr, where JSON would not restore it
_SECRET_HEADERS = ("key", "authorization", "token", "cookie", "secret")
_SHORTEST_SECRET = 12


@dataclass(eq=False)
class AgentEvent:
    """One request or tool call of the agent."""

    step: Span  # as it happened now
    recorded_step: Span | None = None  # the step that answered it, or that it is checked against
    miss: Miss | None = None


@dataclass
class Dispatcher:
    source: answers.AnswerSource
    guard: ToolGuard
    adapter: ProtocolAdapter
    on_step: Callable[[Span], None] = lambda step: None
    on_offer: Callable[[], None] = lambda: None
    events: list[AgentEvent] = field(default_factory=list)
    offered: dict[str, dict[str, Json]] = field(default_factory=dict)  # in requests and replies
    filled: list[str] = field(default_factory=list)  # the tool of each result that was replaced
    _results: dict[str, str] = field(default_factory=dict)  # what replaces them, by call id
    _retries: failures.Retries = field(default_factory=failures.Retries)
    _open: dict[int, AgentEvent] = field(default_factory=dict)

    async def request(self, request: Request) -> Response | LiveAnswer:
        if self.guard.to_fill or self._results:
            await self._fill_results(request)
        if failure := self._retries.failure_for(request):  # an SDK's own retry is no new step
            return failures.delivered(request, failure)
        event = self._begin(request.step)
        try:
            answer = self.guard.check_request(request.step) or await self.source.answer(request)
        except asyncio.CancelledError:  # the agent hung up, and its request is still evidence
            self.adapter.read_response(request, Response(0, "", b""))
            self._end(event)
            raise
        if isinstance(answer, LiveAnswer):
            live = LiveAnswer(answer.head, self._logged_chunks(event, request, answer), answer.sent)
            if self.guard.tools.all_live:
                self._offer(tools_by_name(request.step.tools))
                return live
            # The guard must see all of a reply before the agent sees any of it.
            chunks = []
            with suppress(ConnectionError):
                async for chunk in live.chunks:
                    chunks.append(chunk)
            response = replace(answer.head, body=b"".join(chunks))
            event.miss = miss = self._check(request, response, None)
            return self.adapter.refusal(request.path, miss.message) if miss else response
        if isinstance(answer, RecordedAnswer):
            step = answer.step
            try:
                response = self._response(request, step)
                miss = self._check(request, response, step)
            except Unservable as error:
                miss = Miss("not_recorded", f"{step.label} cannot be served: {error}", step)
            if miss is None:
                event.recorded_step, event.step.provenance = step, answer.provenance
                self.adapter.read_response(request, response)
                self._end(event)
                self._retries.note(request, step, response)
                return failures.delivered(request, response)
            answer.put_back()
            answer = miss
        self._refuse(event, answer)
        return self.adapter.refusal(request.path, answer.message)

    async def _fill_results(self, request: Request) -> None:
        """Change the request as if each tool that ran with no network had been mocked."""
        messages = request.step.history.messages() if request.step.history else []
        document = request.document
        for part in (p for m in messages for p in m.parts if p.type == "tool_result" and p.id):
            call_id = part.id or ""
            if call := self.guard.to_fill.pop(call_id, None):
                arguments = parsed(call.content or "{}")
                arguments = arguments if isinstance(arguments, dict) else {"input": arguments}
                self.filled.append(call.name or "")
                answer = await self.call(call.name or "", arguments, has_body=False)
                if answer["action"] == "replayed":
                    self._results[call_id] = answer["output"]
            if call_id in self._results:
                document = with_result(
                    document, call_id, part.content or "", self._results[call_id]
                )
        if document != request.document:
            request.document, request.body = document, dump_bytes(document)
            request.step = self.adapter.read_request(
                request.method, request.path, request.body
            ).step

    def _response(self, request: Request, step: Span) -> Response:
        if request.api is not None:
            return request.api.reply_to(request, step)
        if wire := Wire.of(step):
            return wire.reply()
        return self.adapter.refusal(request.path, f"{step.label} cannot be served")

    def _check(self, request: Request, response: Response, step: Span | None) -> Miss | None:
        if request.api is None:
            return None
        reply = step or request.step
        final = {part.name for part in reply.reply or () if part.final} | self.guard.answer_tools
        names = [name for name in request.api.requested_tools(response) if name not in final]
        return self.guard.check_reply(names, reply, step)

    async def _logged_chunks(
        self, event: AgentEvent, request: Request, live: LiveAnswer
    ) -> AsyncGenerator[bytes, None]:
        """Pass a live answer on as it comes, and log as much of it as came."""
        sent = self.adapter.read_request(request.method, request.path, live.sent)
        sent.step.start_ns, sent.step.provenance = event.step.start_ns, LIVE
        event.step, chunks = sent.step, []
        try:
            async for chunk in live.chunks:
                chunks.append(chunk)
                yield chunk
        finally:
            body = _without_secrets(b"".join(chunks), request)
            self.adapter.read_response(sent, replace(live.head, body=body))
            request.step = sent.step
            self._offer({call.name: {} for call in sent.step.calls if call.name})
            self._end(event)

    def _offer(self, tools: dict[str, dict[str, Json]]) -> None:
        if not tools.keys() <= self.offered.keys():
            self.offered = tools | self.offered
            self.on_offer()

    async def call(self, tool: str, arguments: dict[str, Json], has_body: bool) -> ToolAnswer:
        """Answer a tool call. `has_body` says whether the caller could run the real tool."""
        schema = self._definition(tool).get("parameters")
        declared = schema.get("properties") if isinstance(schema, dict) else None
        if isinstance(declared, dict) and (not declared or declared.keys() & arguments.keys()):
            # The rest was injected by the framework, and may hold credentials.
            arguments = {name: value for name, value in arguments.items() if name in declared}
        event = self._begin(Span(name=tool, kind="tool", tool=tool, input=dumps(arguments)))
        self.guard.calls[tool] += 1
        may_run = has_body and self.guard.tools.may_run(tool)
        answer = await self.source.result(event.step, may_run)
        if isinstance(answer, RunRealTool) and may_run:
            event.recorded_step, event.step.provenance = answer.expected, LIVE
            return {"action": "run", "ticket": id(event)}
        if isinstance(answer, answers.StubAnswer):
            event.recorded_step, event.step.provenance = answer.expected, answers.STUBBED
            event.step.output = answer.output
            self._end(event)
            return self._replayed(event.step)
        if isinstance(answer, RecordedAnswer):
            event.recorded_step, event.step.provenance = answer.step, answer.provenance
            for name in ("output", "error", "error_type", "call_id", "events"):
                setattr(event.step, name, getattr(answer.step, name))
            if answer.step.kind != "tool":  # a retrieval or a node stays one, in a fork too
                event.step.kind, event.step.tool = answer.step.kind, answer.step.tool
                event.step.name, event.step.input = answer.step.name, answer.step.input
            self._end(event)
            return self._replayed(answer.step)
        miss = answer if isinstance(answer, Miss) else Miss("no_stand_in", f"{tool} may not run")
        self._refuse(event, miss)
        return {"action": "miss", "message": miss.message}

    def _definition(self, tool: str) -> dict[str, Json]:
        """As the model was last told of it."""
        asked = (event.step.tools for event in reversed(self.events) if event.step.tools)
        return self.offered.get(tool) or tools_by_name(next(asked, None)).get(tool, {})

    def _replayed(self, step: Span) -> ToolReplayed:
        has_failed = step.error is not None
        return {
            "action": "replayed",
            "output": (step.error or "") if step.output is None else step.output,
            "literal": step.attributes.get(LITERAL_ATTRIBUTE),
            "failed": has_failed,
            "raised": self.adapter.read_exceptions(step) if has_failed else [],
        }

    def finish_call(self, message: ToolFinished) -> None:
        event, literal = self._open[message["ticket"]], message["literal"]
        if message["raised"] is not None:
            self.adapter.write_exception(event.step, message["raised"])
        else:
            event.step.output = payload(message["value"])
            event.step.attributes = {} if literal is None else {LITERAL_ATTRIBUTE: literal}
        self._end(event)

    def _refuse(self, event: AgentEvent, miss: Miss) -> None:
        event.miss, event.step.error = miss, answers.MISS_PREFIX + miss.message
        self._end(event)

    def refuse_unreadable(self, method: str, path: str, reason: str) -> Response:
        name = f"{method} {path}"
        miss = Miss("not_recorded", f"the body of {name} is {reason}")
        self._refuse(self._begin(Span(name=name)), miss)
        return self.adapter.refusal(path, miss.message)

    def log(self, event: AgentEvent) -> None:
        """Take in an HTTP exchange, which the gateway has answered."""
        self.events.append(event)
        self.on_step(event.step)

    def close(self) -> None:
        """Log the calls that were still open when the agent ended, with no result."""
        for event in self._open.values():
            self.on_step(event.step)
        self._open.clear()

    def _begin(self, step: Span) -> AgentEvent:
        step.start_ns = time.time_ns()
        event = AgentEvent(step)
        self.events.append(event)
        self._open[id(event)] = event
        return event

    def _end(self, event: AgentEvent) -> None:
        event.step.end_ns = time.time_ns()
        if event.step.reply and (final := self.guard.answer_tools):
            # The wire does not say which call delivers the answer; the recording does.
            event.step.reply = tuple(
                replace(part, final=True)
                if part.type == "tool_call" and part.name in final
                else part
                for part in event.step.reply
            )
        if self._open.pop(id(event), None):
            self.on_step(event.step)


def _without_secrets(body: bytes, request: Request) -> bytes:
    """Some endpoints quote the key that they refuse."""
    for name, value in request.headers.items():
        if any(word in name.lower() for word in _SECRET_HEADERS):
            for secret in value.replace(";", " ").split():
                if len(secret) >= _SHORTEST_SECRET:
                    body = body.replace(secret.encode(errors="replace"), b"[removed]")
    return body
