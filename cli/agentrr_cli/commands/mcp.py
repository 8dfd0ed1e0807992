"""`agentrr mcp`."""

import sys
from pathlib import Path

from agentrr_cli import options
from agentrr_cli.options import argument, flag, option
from agentrr_cli.render import terminal


def command(
    reference: str | None = argument("RUN", "Default: the one being replayed.", None),
    only: list[str] | None = option("NAME", "Serve only this tool; repeatable."),
    prefix: str = option("TEXT", "What the client puts before the tools' names.", ""),
    store: Path = options.STORE,
    as_json: bool = flag("--json", "Print the tools as one JSON document, and end."),
) -> None:
    """Serve a run's tool results over MCP, on stdio."""
    from agentrr.replay.tools.control import ToolBackend
    from agentrr_formats.protocols.adapter import ADAPTER
    from agentrr_formats.protocols.mcp import McpServer

    run = None if reference is None else options.finder(store).run(reference)
    server = McpServer(ToolBackend(run, ADAPTER), only or (), prefix)
    if as_json:
        terminal.emit_json({"tools": server.tools})
        return
    for line in sys.stdin.buffer:
        if line.strip() and (reply := server.reply(line)) is not None:
            terminal.write(reply + "\n")
            terminal.flush()
