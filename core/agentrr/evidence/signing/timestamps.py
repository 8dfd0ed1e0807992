"""RFC 3161 timestamps over a signature, through `openssl ts`."""

import hashlib
import re
from datetime import UTC, datetime
from pathlib import Path

from agentrr.bundle import limits
from agentrr.errors import AgentrrError
from agentrr.evidence.signing.programs import Refused, run, temporary_file

TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
# The token prints its time before any text that its maker chose.
_TIME = re.compile(
    rb"^Time stamp: (\w{3}) +(\d+) (\d\d):(\d\d):(\d\d)(?:\.\d+)? (\d{4}) GMT$", re.M
)
_MONTHS = b"Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
_TIMEOUT_SECONDS = 30


def query_for(signature: bytes) -> bytes:
    """A timestamp query. It holds only a hash, and asks for the authority's certificate."""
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
        query = urllib.request.Request(url, query_for(signature), headers)
        with urllib.request.urlopen(query, timeout=_TIMEOUT_SECONDS) as response:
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
    """Whether the reply holds the signature's hash. That pairs them; only `check` is proof."""
    return bytes.fromhex("0420" + _imprint(signature)) in reply


def stated_time(reply: bytes) -> datetime | None:
    """The time in the reply's token, unverified. None if it holds no token."""
    with temporary_file("reply.tsr", reply) as path:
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
    with temporary_file("reply.tsr", reply) as path:
        what = "-digest", _imprint(signature), "-in", path
        trust = "-CAfile", str(authorities.absolute()), "-attime", str(int(when.timestamp()))
        try:
            run("openssl", "ts", "-verify", *what, *trust)
        except Refused as refusal:
            raise Refused(_reason(str(refusal))) from None


def _reason(stderr: str) -> str:
    """From a line such as ID:error:CODE:library:function:reason:file:line:detail."""
    fields = stderr.rpartition("\n")[2].split(":")
    return (fields[-1].strip() or fields[5]) if len(fields) > 8 else "openssl refuses it"


def _imprint(signature: bytes) -> str:
    return hashlib.sha256(signature).hexdigest()
