"""The vendors' side of replay, in the one value that the engine takes."""

from dataclasses import replace

from agentrr.replay.server.exchange import Wiring
from agentrr_formats.protocols import errors, exceptions, steps, variables

WIRING = Wiring(
    read_request=steps.read_request,
    read_response=steps.read_response,
    refusal=errors.refusal,
    variables=variables.variables,
    raised_in=exceptions.raised_in,
    note_raised=exceptions.note_raised,
)
LIVE_WIRING = replace(WIRING, variables=variables.live_variables)
