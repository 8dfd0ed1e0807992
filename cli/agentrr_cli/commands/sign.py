from pathlib import Path

from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.options import argument, option
from agentrr_cli.render import terminal

KEY = option("--key FILE", "An SSH key; or its .pub, if an agent has the key.")
TSA = option("--tsa URL", "Get an RFC 3161 timestamp from here.")


def command(
    bundle: str = argument(None, "Its name, path or root, or a run in it."),
    key: Path | None = KEY,
    tsa: str | None = TSA,
    tsa_query: Path | None = option("FILE", "Write a timestamp query to take to an authority."),
    tsa_reply: Path | None = option("FILE", "Attach the authority's answer to it."),
    workers: int | None = options.WORKERS,
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Seal a bundle with an SSH signature, and timestamp that."""
    from agentrr.evidence.signing.sign import SignOptions, sign, write_query

    if not (key or tsa or tsa_query or tsa_reply):
        raise AgentrrError("give --key FILE, such as ~/.ssh/id_ed25519")
    if sum(map(bool, (tsa, tsa_query, tsa_reply))) > 1 or (key and tsa_reply):
        raise AgentrrError(
            "give one of --tsa, --tsa-query and --tsa-reply; the last takes no --key"
        )
    path = options.finder(store).bundle(bundle)
    signed = sign(path, SignOptions(key, tsa, tsa_reply), workers) if key or not tsa_query else []
    if tsa_query:
        write_query(path, tsa_query, signed)
    if as_json:
        terminal.emit_json({"signatures": signed, "query": tsa_query and str(tsa_query)})
        return
    for item in signed:
        terminal.field("Bundle", item.path)
        terminal.field("Root", item.root)
        terminal.field("Key", item.key or "")
        terminal.field("Signature", item.signature)
        terminal.field("Timestamp", item.time or "none added")
    if tsa_query:
        terminal.field("Query", f"{tsa_query}; send it as application/timestamp-query")
        terminal.suggest(options.command_line(store, "sign", bundle, "--tsa-reply", "REPLY.tsr"))
