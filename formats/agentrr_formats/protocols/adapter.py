"""The vendors' side of replay, in the one value that the engine takes."""

from dataclasses import replace

from agentrr.replay.server.exchange import ProtocolAdapter
from agentrr_formats.protocols import errors, exceptions, steps, variables

REPLAY_ADAPTER = ProtocolAdapter(
    read_request=steps.read_request,
    read_response=steps.read_response,
    refusal=errors.refusal,
    variables=variables.variables,
    raised_in=exceptions.raised_in,
    note_raised=exceptions.note_raised,
)
LIVE_ADAPTER = replace(REPLAY_ADAPTER, variables=variables.live_variables)
