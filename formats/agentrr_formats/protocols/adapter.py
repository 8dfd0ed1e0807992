"""All that core's replay needs from this package, as one value."""

from agentrr.replay.adapter import ProtocolAdapter
from agentrr_formats.protocols import environment, errors, exporters, routing, steps
from agentrr_formats.readers.http.capture import Capture


def _remove_credentials(text: str, found: set[str]) -> str:
    from agentrr.evidence.redaction.credentials import remove_credentials  # slow to load

    return remove_credentials(text, found)


ADAPTER = ProtocolAdapter(
    read_request=steps.read_request,
    read_response=steps.read_response,
    refusal=steps.refusal,
    agent_variables=environment.agent_variables,
    can_redirect=environment.can_redirect,
    is_export=exporters.is_export,
    upstream_url=routing.upstream_url,
    upstream_headers=routing.upstream_headers,
    read_exceptions=errors.read_exceptions,
    write_exception=errors.write_exception,
    capture_reader=Capture(),
    remove_credentials=_remove_credentials,
)
