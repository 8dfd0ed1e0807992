"""Mocks of the tracing platforms' APIs, which page badly and fail on request.

tests/formats/remote/test_vendor_clients.py has the vendors' own clients read them.
"""

import base64
import json
import os
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from agentrr.model.times import SECOND, format_time, parse_time
from agentrr.pull import client

START = parse_time("2026-03-01T10:00:00Z")
PUBLIC_KEY, SECRET_KEY = "pk-lf-mock", "sk-mock-5f1c0d9e77ab4c3e"
PROJECT_ID = "0193aaaa-0000-7000-8000-00000000aaaa"
_VARIABLES = re.compile(r"(LANGFUSE|LANGSMITH|LANGCHAIN|PHOENIX|JAEGER|TEMPO|AGENTRR_\w+_HEADERS)")


@pytest.fixture
def serve(monkeypatch):
    """Starts mocks and stops them afterwards. The user's own servers and keys are out of sight."""
    for name in filter(_VARIABLES.match, list(os.environ)):
        monkeypatch.delenv(name)
    monkeypatch.setattr(client, "FIRST_WAIT", 0.0001)
    started = []

    def start(mock, tls=None):
        started.append(mock)
        for name, value in mock.start(tls).items():
            monkeypatch.setenv(name, value)
        return mock

    yield start
    for mock in started:
        mock.stop()


@dataclass
class Request:
    path: str
    query: dict  # a list of values for each name
    headers: dict
    body: dict

    def one(self, name, default=None):
        return self.body.get(name, self.query.get(name, [default])[0])


class Mock:
    """`fault(request)` may return a (status, body, headers) to give in place of the answer."""

    def __init__(self):
        self.requests, self.sent, self.fault = [], [], lambda request: None

    def variables(self):
        return {}

    def is_allowed(self, request):
        return True

    def answer(self, request):
        return 404, {"message": "not found"}

    def fail(self, *faults, path=""):
        """The next requests whose path holds `path` get these, in turn."""
        left = list(faults)
        self.fault = lambda request: left.pop(0) if left and path in request.path else None

    def start(self, tls=None):
        mock, lock = self, threading.Lock()

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                parts = urlsplit(self.path)
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                request = Request(
                    unquote(parts.path), parse_qs(parts.query), headers, json.loads(body or "{}")
                )
                with lock:
                    status, data, headers = mock._respond(request)
                self.send_response(status)
                standard = {"content-type": "application/json", "content-length": len(data)}
                for name, value in (standard | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # a pull that fails hangs up on the rest
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        return self.variables()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def _respond(self, request):
        self.requests.append(request)
        refusal = None if self.is_allowed(request) else (401, {"message": "Invalid credentials"})
        status, body, *headers = self.fault(request) or refusal or self.answer(request)
        self.sent.append(data := body if isinstance(body, bytes) else json.dumps(body).encode())
        return status, data, dict(*headers)


def page_of(rows, request, size):
    """At most two rows and the next cursor. Every other page is empty, the first among them."""
    at, is_empty = json.loads(base64.b64decode(request.one("cursor", "WzAsIHRydWVd")))
    end = at if is_empty else at + min(int(size), 2)
    cursor = base64.b64encode(json.dumps([end, not is_empty]).encode()).decode()
    return rows[at:end], cursor if end < len(rows) else None


def is_between(time, request, low, high):
    since, until = request.one(low), request.one(high)
    time = parse_time(time)
    return (not since or parse_time(since) <= time) and (not until or time < parse_time(until))


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


@dataclass
class Loan:
    """One trace: an agent, a tool call two seconds in, and a model call four seconds in."""

    number: int
    start: int
    session: str

    @property
    def hex_id(self):
        return f"{0xABC0000000000000000000000 + self.number:032x}"

    @property
    def uuid(self):
        return re.sub(r"(.{8})(.{4})(.{4})(.{4})", r"\1-\2-\3-\4-", self.hex_id)

    def steps(self):
        """Number, kind, name, start, end, input and output."""
        ask, reply = f"Loan {self.number}?", {"role": "assistant", "content": "approve"}
        messages = {"model": "m", "messages": [{"role": "user", "content": ask}]}
        at = [self.start + seconds * SECOND for seconds in range(7)]
        return [
            (1, "chain", "agent", at[0], at[6], {"input": ask}, {"output": "approve"}),
            (2, "tool", "score", at[2], at[3], {"loan": self.number}, {"score": 720}),
            (3, "llm", "decide", at[4], at[5], messages, {"choices": [{"message": reply}]}),
        ]


def loans(count=5, apart=60 * SECOND):
    """From START, in the sessions chat/0 and chat/1 by turns."""
    return [Loan(n, START + n * apart, f"chat/{n % 2}") for n in range(count)]


class Langfuse(Mock):
    name, data_path = "langfuse", "/observations"
    NOTE = "a long note " * 30

    def __init__(self, traces, version=4):
        super().__init__()
        self.traces, self.version = traces, version
        self.ids = [trace.hex_id for trace in traces]

    def variables(self):
        keys = {"LANGFUSE_PUBLIC_KEY": PUBLIC_KEY, "LANGFUSE_SECRET_KEY": SECRET_KEY}
        return keys | {"LANGFUSE_BASE_URL": self.url}

    def is_allowed(self, request):
        return request.headers.get("authorization") == basic(PUBLIC_KEY, SECRET_KEY)

    def rows(self, trace, fields="basic,io,metadata,model", expanded=("note",)):
        for number, kind, name, start, end, given, answer in trace.steps():
            groups = {
                "basic": {"name": name, "level": "DEFAULT"}
                | {"sessionId": trace.session if number == 1 else ""},
                "io": {"input": json.dumps(given), "output": json.dumps(answer)},
                "metadata": {
                    "metadata": {"note": self.NOTE[: None if "note" in expanded else 200]}
                },
                "model": {"model": "m" if kind == "llm" else None},
            }
            row = {
                "id": f"{trace.number}-{number}",
                "traceId": trace.hex_id,
                "projectId": "p",
                "parentObservationId": None if number == 1 else f"{trace.number}-1",
                "type": {"chain": "AGENT", "tool": "TOOL", "llm": "GENERATION"}[kind],
                "startTime": format_time(start),
                "endTime": format_time(end),
            }
            yield row | {k: v for f in fields.split(",") for k, v in groups.get(f, {}).items()}

    def export(self):
        return [row for trace in self.traces for row in self.rows(trace)]

    def answer(self, request):
        routes = {"/v2/observations": self._observations, "/v3/scores": self._scores}
        path = request.path.removeprefix("/api/public")
        if self.version == 3 and path.startswith("/traces"):
            return self._legacy(path.removeprefix("/traces").strip("/"), request)
        if self.version == 3 or path not in routes:
            return super().answer(request)
        most, rows = routes[path](request)
        if (limit := int(request.one("limit", 50))) > most:
            return 400, {"message": "limit is too large"}
        rows, cursor = page_of(rows, request, limit)
        return 200, {
            "data": rows,
            "meta": {"limit": limit} | ({"cursor": cursor} if cursor else {}),
        }

    def _observations(self, request):
        wanted = request.query.get("traceId", self.ids)
        for condition in json.loads(request.one("filter", "[]")):
            wanted = condition.pop("value")
            assert condition == {"type": "stringOptions", "column": "traceId", "operator": "any of"}
        fields, expanded = request.one("fields", "basic"), request.one("expandMetadata", "")
        session = request.one("sessionId")
        return 1000, [
            row
            for trace in self.traces
            if trace.hex_id in wanted and session in (None, trace.session)
            for row in self.rows(trace, fields, expanded.split(","))
            if is_between(row["startTime"], request, "fromStartTime", "toStartTime")
            and not (session and row["parentObservationId"])  # only the root names the session
        ][::-1]

    def _scores(self, request):
        times = dict.fromkeys(("timestamp", "createdAt", "updatedAt"), format_time(START))
        score = {"projectId": "p", "name": "helpful", "source": "API", "environment": "default"}
        score |= {"dataType": "NUMERIC", "value": 0.25, **times}
        has_subject = "subject" in request.one("fields", "")
        return 100, [
            score
            | {"id": f"s-{key}"}
            | ({"subject": {"kind": "trace", "id": key}} if has_subject else {})
            for key in self.ids
            if key in request.one("traceId", key).split(",")
        ]

    def _legacy(self, trace_id, request):
        def row(trace):
            facts = {"id": trace.hex_id, "timestamp": format_time(trace.start), "name": "agent"}
            return facts | {"sessionId": trace.session, "htmlPath": "/trace", "scores": []}

        if trace_id in self.ids:
            trace = self.traces[self.ids.index(trace_id)]
            return 200, row(trace) | {"observations": list(self.rows(trace))}
        if trace_id:
            return 404, {"message": f"Trace {trace_id} not found within authorized project"}
        rows = [
            row(trace)
            for trace in self.traces
            if request.one("sessionId") in (None, trace.session)
            and is_between(trace.start, request, "fromTimestamp", "toTimestamp")
        ]
        page = int(request.one("page", 1))
        meta = {"page": page, "limit": 2, "totalItems": len(rows), "totalPages": -(-len(rows) // 2)}
        return 200, {"data": rows[2 * page - 2 : 2 * page], "meta": meta}


class LangSmith(Mock):
    """`base` is the path of the older API, which is /api/v1 on a self-hosted server."""

    name, data_path = "langsmith", "/traces/"

    def __init__(self, traces, base=""):
        super().__init__()
        self.traces, self.base = traces, base
        self.ids = [trace.uuid for trace in traces]

    def variables(self):
        place = {"LANGSMITH_ENDPOINT": self.url + self.base, "LANGSMITH_PROJECT": "loans"}
        return place | {"LANGSMITH_API_KEY": SECRET_KEY}

    def is_allowed(self, request):
        return request.headers.get("x-api-key") == SECRET_KEY or request.path.endswith("/info")

    def rows(self, trace):
        order = ""
        for number, kind, name, start, end, given, answer in trace.steps():
            key = trace.uuid if number == 1 else f"{number}{trace.uuid[1:]}"
            level = re.sub(r"[-:Z]", "", format_time(start)) + f"000000Z{key}"
            yield {
                "id": key,
                "trace_id": trace.uuid,
                "parent_run_ids": [] if number == 1 else [trace.uuid],
                "dotted_order": order + level,
                "thread_id": trace.session,
                "metadata": {"thread_id": trace.session},
                "name": name,
                "run_type": kind.upper(),
                "status": "SUCCESS",
                "start_time": format_time(start),
                "end_time": format_time(end),
                "inputs": given,
                "outputs": answer,
            }
            order = order or f"{level}."

    def export(self):
        return [row for trace in self.traces for row in self.rows(trace)]

    def answer(self, request):
        if request.path == f"{self.base}/info":
            return 200, {"version": "0.16.0"}
        if request.path == f"{self.base}/sessions":
            project = {"id": PROJECT_ID, "name": "loans", "tenant_id": PROJECT_ID}
            project |= {"start_time": format_time(START), "reference_dataset_id": None}
            return 200, [project] if request.one("name") == "loans" else []
        rows, most = self.export(), 100
        if found := re.fullmatch(r"/api/v2/traces/(.+)/runs", request.path):
            rows = [row for row in rows if row["trace_id"] == found[1]]
        elif found := re.fullmatch(r"/api/v2/threads/(.+)/traces", request.path):
            rows = [r for r in rows if r["thread_id"] == found[1] and not r["parent_run_ids"]]
        elif request.path == "/api/v2/runs/query":
            since, until = (parse_time(request.body[f"{m}_start_time"]) for m in ("min", "max"))
            if until - since > 401 * 86_400 * SECOND:
                return 400, {"detail": "the window can span at most 401 days"}
            rows = [row for row in rows if since <= parse_time(row["start_time"]) < until]
            rows = [r for r in rows if request.one("is_root") in (None, not r["parent_run_ids"])]
            most = 1000
        else:
            return super().answer(request)
        size = int(request.one("page_size", 20))
        if size > most or request.one("project_ids", [request.one("project_id")]) != [PROJECT_ID]:
            return 422, {"detail": "bad page_size or project"}
        selects = request.body.get("selects") or request.query.get("selects") or ["ID"]
        rows, cursor = page_of(rows, request, size)
        items = [{k: v for k, v in row.items() if k.upper() in selects} for row in rows]
        return 200, {"items": items, "next_cursor": cursor}


def otlp_of(trace, spell=str):
    """`spell` turns a hex id into the form wanted."""

    def span(number, kind, name, start, end, given, answer):
        attributes = {"openinference.span.kind": kind.upper(), "session.id": trace.session}
        attributes |= {"input.value": json.dumps(given), "output.value": json.dumps(answer)}
        return {
            "traceId": spell(trace.hex_id),
            "spanId": spell(f"{trace.number:08x}{number:08x}"),
            **({"parentSpanId": spell(f"{trace.number:08x}00000001")} if number > 1 else {}),
            "name": name,
            "startTimeUnixNano": str(start),
            "endTimeUnixNano": str(end),
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
        }

    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "loans"}}]}
    spans = [span(*step) for step in trace.steps()]
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}


def as_base64(hex_id):
    return base64.b64encode(bytes.fromhex(hex_id)).decode()


class Tempo(Mock):
    name, data_path = "tempo", "/traces/"

    def __init__(self, traces, has_v2=True, longest_hours=168):
        super().__init__()
        self.traces, self.has_v2, self.longest = traces, has_v2, longest_hours * 3600
        self.ids = [trace.hex_id for trace in traces]

    def variables(self):
        url = self.url.replace("//", f"//1234:{SECRET_KEY}@")
        return {"TEMPO_URL": url, "AGENTRR_TEMPO_HEADERS": "X-Scope-OrgID=bank"}

    def is_allowed(self, request):
        given = request.headers.get("authorization"), request.headers.get("x-scope-orgid")
        return given == (basic("1234", SECRET_KEY), "bank")

    def export(self):
        return [otlp_of(trace) for trace in self.traces]

    def answer(self, request):
        path, _, key = request.path.rpartition("/")
        found = [otlp_of(trace, as_base64) for trace in self.traces if trace.hex_id == key]
        if request.path == "/api/search":
            return self._search(request)
        if path == "/api/v2/traces" and self.has_v2:
            return 200, {"trace": found[0] if found else {}, "metrics": {"inspectedBytes": "9"}}
        if path == "/api/traces" and found:
            return 200, {"batches": found[0]["resourceSpans"]}
        return 404, b"404 page not found"

    def _search(self, request):
        start, end = int(request.one("start")), int(request.one("end"))
        if end <= start:
            return 400, b"http parameter start must be before end"
        if end - start > self.longest:
            return 400, b"range specified by start and end exceeds 24h0m0s."
        asked = {k: json.loads(v) for k, v in re.findall(r'([\w.]+) = (".*?")', request.one("q"))}
        rows = [
            {"traceID": trace.hex_id.lstrip("0"), "rootServiceName": "loans"}
            for trace in self.traces
            if start * SECOND <= trace.start + 6 * SECOND and trace.start <= end * SECOND
            if asked.get(".session.id", trace.session) == trace.session
            if asked.get("resource.service.name", "loans") == "loans"
        ][: int(request.one("limit", 20))]
        metrics = {"metrics": {"completedJobs": 3, "totalJobs": 3}}
        return 200, metrics | ({"traces": rows} if rows else {})


class Jaeger(Mock):
    """As it is since the UI's search API was removed. The heavy tests have a real, older one."""

    name, data_path = "jaeger", "/api/traces/"

    def __init__(self, traces):
        super().__init__()
        self.traces, self.ids = traces, [trace.hex_id for trace in traces]

    def variables(self):
        return {
            "JAEGER_URL": self.url,
            "AGENTRR_JAEGER_HEADERS": f"Authorization=Bearer%20{SECRET_KEY}",
        }

    def is_allowed(self, request):
        return request.headers.get("authorization") == f"Bearer {SECRET_KEY}"

    def export(self):
        return [otlp_of(trace) for trace in self.traces]

    def answer(self, request):
        if request.path == "/api/v3/services":
            return 200, {"services": ["jaeger", "loans"]}
        if request.path == "/api/v3/trace-summaries":
            asked = json.loads(request.one("query.attributes", "{}"))
            rows = [
                {"traceId": trace.hex_id}
                for trace in self.traces
                if request.one("query.serviceName") == "loans"
                and asked.items() <= {"session.id": trace.session}.items()
                and any(
                    is_between(step[3], request, "query.startTimeMin", "query.startTimeMax")
                    for step in trace.steps()
                )
            ][: int(request.one("query.searchDepth", 100))]
            return 200, {"summaries": rows} if rows else {}
        for trace in self.traces:
            if request.path == f"/api/traces/{trace.hex_id}":
                return 200, {"data": [self._trace(trace)], "errors": None}
        return 404, {"data": None, "errors": [{"code": 404, "msg": "trace not found"}]}

    def _trace(self, trace):
        def span(otlp):
            start, end = (int(otlp[f"{edge}TimeUnixNano"]) // 1000 for edge in ("start", "end"))
            parents = [otlp["parentSpanId"]] if "parentSpanId" in otlp else []
            return {
                "traceID": trace.hex_id,
                "spanID": otlp["spanId"],
                "operationName": otlp["name"],
                "references": [{"refType": "CHILD_OF", "spanID": key} for key in parents],
                "startTime": start,
                "duration": end - start,
                "tags": [
                    {"key": each["key"], "type": "string", "value": each["value"]["stringValue"]}
                    for each in otlp["attributes"]
                ],
                "processID": "p1",
            }

        spans = [*map(span, otlp_of(trace)["resourceSpans"][0]["scopeSpans"][0]["spans"])]
        processes = {"p1": {"serviceName": "loans", "tags": []}}
        return {"traceID": trace.hex_id, "spans": spans, "processes": processes}


MOCKS = {mock.name: mock for mock in (Langfuse, LangSmith, Tempo, Jaeger)}
