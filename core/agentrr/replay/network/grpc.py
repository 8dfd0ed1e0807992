"""Just enough of a gRPC server to take a trace export, and to refuse any other call by name."""

import asyncio
from collections.abc import Callable
from typing import cast

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import H2Error

_EMPTY_MESSAGE = bytes(5)
_OK, _PERMISSION_DENIED = "0", "7"  # clients do not retry the second


class GrpcSink(asyncio.Protocol):
    def __init__(self, accepts: Callable[[str, str], bool]) -> None:
        """`accepts` is asked once for each call, with its method and path."""
        self._accepts = accepts
        self._http = H2Connection(H2Configuration(client_side=False, header_encoding="latin-1"))
        self._accepted: set[int] = set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._http.initiate_connection()

    def data_received(self, data: bytes) -> None:
        try:
            for event in self._http.receive_data(data):
                self._handle(event)
        except H2Error:
            self._transport.abort()
        else:
            self._transport.write(self._http.data_to_send())

    def _handle(self, event: events.Event) -> None:
        content_type = ("content-type", "application/grpc")
        if isinstance(event, events.RequestReceived):
            headers = {str(name): str(value) for name, value in event.headers}
            if self._accepts(headers[":method"], headers.get(":path", "").partition("?")[0]):
                self._accepted.add(event.stream_id)
                return
            status = [("grpc-status", _PERMISSION_DENIED), ("grpc-message", "agentrr: blocked")]
            refusal = [(":status", "403"), content_type, *status]
            self._http.send_headers(event.stream_id, refusal, end_stream=True)
        elif isinstance(event, events.DataReceived):
            self._http.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, events.StreamEnded) and event.stream_id in self._accepted:
            self._http.send_headers(event.stream_id, [(":status", "200"), content_type])
            self._http.send_data(event.stream_id, _EMPTY_MESSAGE)
            self._http.send_headers(event.stream_id, [("grpc-status", _OK)], end_stream=True)
