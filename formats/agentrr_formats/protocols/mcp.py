"""The Model Context Protocol, as far as a server of tools needs it: JSON-RPC, a message a line."""

from collections.abc import Collection
from typing import NotRequired, TypedDict

from agentrr import __version__
from agentrr.errors import AgentrrError
from agentrr.model import Json
from agentrr.replay.tools.control import ToolBackend
from agentrr.replay.tools.hook.messages import ToolMissed, ToolReplayed
from agentrr.text.jsontext import dumps_strict, loads, parsed
from agentrr_formats.parsing.json_values import objects
from agentrr_formats.protocols.events import fields

# A client of a later revision falls back to the handshake when `server/discover` is not found.
_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_PARSE_ERROR, _INVALID_REQUEST, _NO_METHOD, _INVALID_PARAMS = -32700, -32600, -32601, -32602


class McpTool(TypedDict):
    name: str
    description: NotRequired[Json]
    inputSchema: dict[str, Json]


class _RpcError(TypedDict):
    code: int
    message: str


class _RpcResponse(TypedDict):
    jsonrpc: str
    id: Json
    result: NotRequired[dict[str, Json]]
    error: NotRequired[_RpcError]


class McpServer:
    def __init__(self, backend: ToolBackend, only: Collection[str] = (), prefix: str = "") -> None:
        """`prefix` is what the client puts in front of this server's tool names."""
        self._backend, self._prefix = backend, prefix
        recorded = backend.tools()
        known = {n.removeprefix(prefix): t for n, t in recorded.items() if n.startswith(prefix)}
        unknown = [name for name in only if name not in known]
        if unknown or not known:
            name = unknown[0] if unknown else "to serve"
            raise AgentrrError(f"no tool {name}; the run's are {', '.join(recorded) or 'none'}")
        self.tools = [_mcp_tool(n, tool) for n, tool in known.items() if not only or n in only]

    def reply(self, line: bytes) -> str | None:
        try:
            message = loads(line)
        except ValueError as error:
            return dumps_strict(_failure(None, _PARSE_ERROR, str(error)))
        if isinstance(message, list):
            replies = list(filter(None, map(self._answer, message)))
            return dumps_strict(replies) if replies else None
        reply = self._answer(message)
        return None if reply is None else dumps_strict(reply)

    def _answer(self, message: Json) -> _RpcResponse | None:
        if not isinstance(message, dict):
            return _failure(None, _INVALID_REQUEST, "not a request")
        if "id" not in message or "method" not in message:
            return None
        method, params = message["method"], fields(message.get("params"))
        names = [tool["name"] for tool in self.tools]
        result: dict[str, Json] = {}
        if method == "initialize":
            asked = params.get("protocolVersion")
            result = {
                "protocolVersion": asked if asked in _VERSIONS else _VERSIONS[-1],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "agentrr", "version": __version__},
            }
            self._backend.announce([self._prefix + name for name in names])
        elif method == "tools/list":
            result = {"tools": self.tools}
        elif method == "tools/call" and params.get("name") in names:
            tool = self._prefix + params["name"]
            result = _result(self._backend.call(tool, fields(params.get("arguments"))))
        elif method == "tools/call":
            return _failure(message["id"], _INVALID_PARAMS, f"no tool {params.get('name')}")
        elif method != "ping":
            return _failure(message["id"], _NO_METHOD, f"no method {method}")
        return {"jsonrpc": "2.0", "id": message["id"], "result": result}


def _failure(request_id: Json, code: int, message: str) -> _RpcResponse:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}


def _mcp_tool(name: str, definition: dict[str, Json]) -> McpTool:
    schema = fields(definition.get("parameters")) | {"type": "object"}
    if "description" not in definition:
        return {"name": name, "inputSchema": schema}
    return {"name": name, "description": definition["description"], "inputSchema": schema}


def _result(answer: ToolReplayed | ToolMissed) -> dict[str, Json]:
    if answer["action"] == "miss":
        text = f"agentrr: {answer['message']}"
        return {"content": [{"type": "text", "text": text}], "isError": True}
    value = fields(parsed(answer["output"]))
    blocks = objects(value.get("content"))
    if blocks and "role" not in value and all("type" in block for block in blocks):
        return {"isError": answer["failed"], **value}  # the trace has MCP's own result
    result = {"content": [{"type": "text", "text": answer["output"]}], "isError": answer["failed"]}
    return result | ({"structuredContent": value} if value and not answer["failed"] else {})
