"""What Amazon Bedrock's APIs share: the model in the path, errors, streams and signatures."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from agentrr.errors import AgentrrError
from agentrr.model import Span
from agentrr.replay.server.exchange import JSON_TYPE, Request, Response
from agentrr.text.jsontext import dump_bytes, text_of
from agentrr_formats.parsing.json_values import first
from agentrr_formats.protocols.aws_event_stream import (
    EVENT_STREAM_TYPE,
    decode_events,
    encode_events,
)
from agentrr_formats.protocols.events import Object
from agentrr_formats.protocols.model_api import ModelApi
from agentrr_formats.protocols.provider import Provider

_ERROR_HEADER = "x-amzn-errortype"
# The first with a status stands for it.
_EXCEPTIONS = {
    "ValidationException": 400,
    "ServiceQuotaExceededException": 400,
    "AccessDeniedException": 403,
    "ExpiredTokenException": 403,
    "UnrecognizedClientException": 403,
    "ResourceNotFoundException": 404,
    "ModelTimeoutException": 408,
    "ModelErrorException": 424,
    "ModelStreamErrorException": 424,
    "ThrottlingException": 429,
    "ModelNotReadyException": 429,
    "InternalServerException": 500,
    "ServiceUnavailableException": 503,
}
_BOTO_ERROR = re.compile(r"An error occurred \((\w+)\) when calling [^:]*(?:: \d+\))?: (.*)", re.S)
_SIGNED_REGION = re.compile(r"AWS4-HMAC-SHA256 Credential=[^/]*/\d+/([a-z0-9-]+)/bedrock/")
_SIGNATURE_HEADERS = ("authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")


class _Bedrock(Provider):
    def url_for(
        self, request: Request, environment: Mapping[str, str], upstream: str | None
    ) -> str:
        signed = _SIGNED_REGION.match(request.headers.get("authorization", ""))
        region = environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION")
        regional = self.default_url.format(signed[1] if signed else region or "us-east-1")
        located = replace(self, default_url=environment.get("AWS_ENDPOINT_URL") or regional)
        return Provider.url_for(located, request, environment, upstream)

    def signed(self, method: str, url: str, headers: dict[str, str], body: bytes) -> dict[str, str]:
        """A signature covers the host and the body, so the agent's is of no use upstream."""
        if (region := _SIGNED_REGION.match(headers.get("authorization", ""))) is None:
            return headers  # an API key, which is valid anywhere
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError

        unsigned = {key: value for key, value in headers.items() if key not in _SIGNATURE_HEADERS}
        request = AWSRequest(method, url, unsigned, body)
        try:
            found = _aws_session().get_credentials()
            SigV4Auth(found and found.get_frozen_credentials(), "bedrock", region[1]).add_auth(
                request
            )
        except (BotoCoreError, ClientError) as error:
            raise AgentrrError(
                f"a Bedrock request must be signed again to go upstream: {error}. Give agentrr "
                "itself AWS credentials (AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY), or set AWS_BEARER_TOKEN_BEDROCK"
            ) from None
        return dict(request.headers.items())


@cache
def _aws_session() -> Any:
    import botocore.session

    return botocore.session.get_session()


BEDROCK = _Bedrock(
    name="aws.bedrock",
    default_url="https://bedrock-runtime.{}.amazonaws.com",
    url_variables=(
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        "ANTHROPIC_BEDROCK_BASE_URL",
        "AWS_BEDROCK_RUNTIME_ENDPOINT",  # LiteLLM's
    ),
    key_variables=(),
    path_pattern=r"^/(model|guardrail|guardrail-checks)/.*|^/async-invoke",
    token_variables=("AWS_BEARER_TOKEN_BEDROCK",),
    placeholders=(
        ("AWS_ACCESS_KEY_ID", "agentrr-replay-not-a-key"),
        ("AWS_SECRET_ACCESS_KEY", "agentrr-replay-not-a-key"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ),
    response_headers=("x-amzn-requestid", _ERROR_HEADER),
    aliases=("bedrock", "aws", "amazon"),
)


class BedrockApi(ModelApi):
    provider = BEDROCK
    pinnable = ("temperature",)
    stream_type = EVENT_STREAM_TYPE
    model_in_path = re.compile(r"/model/(.+)/[a-z-]+$")

    def serves(self, path: str) -> bool:
        return super().serves(path) and "/model/" in path

    def decode_stream(self, stream: bytes) -> list[Object]:
        return decode_events(stream)

    def encode_stream(self, events: Iterable[Object], request: Request) -> Response:
        return Response(200, self.stream_type, encode_events(events))

    def error_response(self, status: int, kind: str, error: str | Object) -> Response:
        if kind not in _EXCEPTIONS:
            named = (name for name, code in _EXCEPTIONS.items() if code == status)
            kind = next(named, "InternalServerException")
        body = {"message": error} if isinstance(error, str) else error
        headers = {_ERROR_HEADER: kind, "x-should-retry": "false"}
        return Response(status, JSON_TYPE, dump_bytes(body), headers)

    def rebuild_error(self, step: Span) -> Response:
        """boto3 picks the exception's class by the name in a header."""
        quoted = _BOTO_ERROR.search(step.error or "")
        name = quoted[1] if quoted else (step.error_type or "").rpartition(".")[2]
        name = name[:1].upper() + name[1:]  # a stream spells it with a small letter
        if name not in _EXCEPTIONS:
            return super().rebuild_error(step)
        message = quoted[2] if quoted else (step.error or "").removeprefix(f"{_EXCEPTIONS[name]} ")
        return self.error_response(_EXCEPTIONS[name], name, message)

    def read_error(self, step: Span, response: Response, body: Object) -> None:
        headers = {name.lower(): value for name, value in response.headers.items()}
        if "error" not in body and (message := first(body, "message", "Message")):
            kind = headers.get(_ERROR_HEADER, "").partition(":")[0]
            body = {"error": {"type": kind, "message": text_of(message)}}
        super().read_error(step, response, body)
