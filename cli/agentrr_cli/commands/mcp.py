"""`agentrr mcp`."""

import sys
from typing import Annotated

import typer

from agentrr_cli import options
from agentrr_cli.options import DEFAULT_STORE, StoreOption
from agentrr_cli.render import terminal


def command(
    reference: Annotated[
        str | None, typer.Argument(metavar="RUN", help="Default: the one being replayed.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Serve only this tool; repeatable.")
    ] = None,
    prefix: Annotated[
        str, typer.Option(metavar="TEXT", help="What the client puts before the tools' names.")
    ] = "",
    store: StoreOption = DEFAULT_STORE,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the tools as one JSON document, and end.")
    ] = False,
) -> None:
    """Serve a run's tool results over MCP, on stdio."""
    from agentrr.replay.tools.backend import ToolBackend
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
