"""RFC 3161 timestamps over a signature, through `openssl ts`."""

import hashlib
import re
from datetime import UTC, datetime
from pathlib import Path

from agentrr.bundle import limits
from agentrr.errors import AgentrrError
from agentrr.evidence.signing.programs import Refused, run, workbench

# The token prints its time before any text that its maker chose.
_TIME = re.compile(
    rb"^Time stamp: (\w{3}) +(\d+) (\d\d):(\d\d):(\d\d)(?:\.\d+)? (\d{4}) GMT$", re.M
)
_MONTHS = b"Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
_PATIENCE = 30


def query_for(signature: bytes) -> bytes:
    """It holds only a hash, and asks for the authority's certificate to be sent along."""
    try:
        return run("openssl", "ts", "-query", "-digest", _imprint(signature), "-sha256", "-cert")
    except Refused as refusal:
        raise AgentrrError(f"openssl could not make a timestamp query: {refusal}") from None


def request(url: str, signature: bytes) -> bytes:
    import http.client
    import urllib.request

    if not url.lower().startswith(("http://", "https://")):
        raise AgentrrError(f"--tsa {url}: give an http:// or https:// address")
    headers = {"Content-Type": "application/timestamp-query"}
    try:
        asked = urllib.request.Request(url, query_for(signature), headers)
        with urllib.request.urlopen(asked, timeout=_PATIENCE) as response:
            reply: bytes = response.read(limits.SIGNATURE_SIZE)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise AgentrrError(
            f"no timestamp from {url}: {getattr(error, 'reason', error)}. Nothing was written; "
            "--tsa-query is the way from a machine that cannot reach it"
        ) from None
    if stated_time(reply) is None or not is_about(reply, signature):
        raise AgentrrError(f"{url} did not answer with a timestamp for this signature")
    return reply


def is_about(reply: bytes, signature: bytes) -> bool:
    """A way to pair the two. Only `check` proves anything."""
    return bytes.fromhex("0420" + _imprint(signature)) in reply


def stated_time(reply: bytes) -> datetime | None:
    """None unless the reply holds a token."""
    with workbench() as bench:
        path = bench.file("reply.tsr", reply)
        try:
            found = _TIME.search(run("openssl", "ts", "-reply", "-in", path, "-token_out", "-text"))
        except Refused:
            return None
    if found is None:
        return None
    day, hour, minute, second, year = map(int, found.groups()[1:])
    return datetime(year, _MONTHS.index(found[1]) + 1, day, hour, minute, second, tzinfo=UTC)


def check(reply: bytes, signature: bytes, authorities: Path, when: datetime) -> None:
    """Raises Refused unless one of these CAs vouches for the token, as of `when`."""
    with workbench() as bench:
        what = "-digest", _imprint(signature), "-in", bench.file("reply.tsr", reply)
        trust = "-CAfile", str(authorities.absolute()), "-attime", str(int(when.timestamp()))
        try:
            run("openssl", "ts", "-verify", *what, *trust)
        except Refused as refusal:
            raise Refused(_reason(str(refusal))) from None


def _reason(complaint: str) -> str:
    """From a line such as ID:error:CODE:library:function:reason:file:line:detail."""
    fields = complaint.rpartition("\n")[2].split(":")
    return (fields[-1].strip() or fields[5]) if len(fields) > 8 else "openssl refuses it"


def _imprint(signature: bytes) -> str:
    return hashlib.sha256(signature).hexdigest()
