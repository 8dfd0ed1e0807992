"""LiteLLM's spend logs, and the payloads that its logging callbacks write."""

from agentrr.model import Json, Kind, is_global_id
from agentrr.text.jsontext import text_of
from agentrr_formats.parsing.dates import time_of
from agentrr_formats.parsing.json_values import as_str, first, member, object_in, structure
from agentrr_formats.readers.gateways.call_log import Call, CallLog, with_values
from agentrr_formats.readers.row_reader import Row, field_names, fold_keys

_MODEL_CALLS = ("completion", "responses", "messages", "generate_content", "pass_through")
# The proxy adds these to the body that it stores.
_ADDED = ("metadata", "proxy_server_request", "secret_fields", "provider_specific_header")


class LiteLlm(CallLog):
    name = family = "litellm"
    row_name = "a LiteLLM log row"

    def is_row(self, row: Row) -> bool:
        names = field_names(row)
        has_cost = not names.isdisjoint(("spend", "responsecost"))
        return has_cost and {"calltype", "starttime"} <= names

    def call_in(self, row: Row) -> Call:
        fields = fold_keys(row)
        metadata = object_in(fields.get("metadata"))
        call_type = text_of(fields.get("calltype", ""))
        is_model_call = not call_type or any(word in call_type for word in _MODEL_CALLS)
        kind: Kind = "llm" if is_model_call else "other"
        name, request = call_type or "completion", _request(fields)
        response = structure(fields.get("response")) or None
        if tool := member(metadata, "mcp_tool_call_metadata"):
            kind, name, request = "tool", text_of(tool.get("name", name)), tool.get("arguments")
            response = first(tool, "result") or response
        failure = object_in(fields.get("errorinformation")) or member(metadata, "error_information")
        error = as_str(fields.get("errorstr")) or as_str(failure.get("error_message"))
        session = as_str(fields.get("sessionid")) or as_str(fields.get("traceid"))
        facts = {
            "end_user": fields.get("enduser"),
            "key_alias": metadata.get("user_api_key_alias"),
            "team": metadata.get("user_api_key_team_alias") or fields.get("teamid"),
            "deployment": fields.get("model"),
            "cache_hit": str(fields.get("cachehit")).lower() == "true" or None,
            "tags": structure(fields.get("requesttags")),
        }
        return Call(
            id=as_str(first(fields, "requestid", "id")),
            name=name,
            kind=kind,
            start_ns=time_of(fields.get("starttime")),
            end_ns=time_of(fields.get("endtime")),
            request=request,
            response=response,
            error=(error or "failed") if fields.get("status") == "failure" else None,
            model=fields.get("modelgroup") or fields.get("model"),
            provider=fields.get("customllmprovider"),
            usage={"input": fields.get("prompttokens"), "output": fields.get("completiontokens")},
            cost=first(fields, "spend", "responsecost"),
            caller=[fields.get("apikey") or metadata.get("user_api_key_hash"), facts["end_user"]],
            session=session,
            # For a call that names no session, LiteLLM makes up a UUID.
            is_session_stated=not is_global_id(session or ""),
            attributes=member(metadata, "spend_logs_metadata") | with_values(facts),
        )


def _request(fields: Row) -> Json:
    """A spend log has the whole body, and a callback's payload its messages and parameters."""
    body = object_in(fields.get("proxyserverrequest"))
    body = member(body, "body") or body
    if not body and (messages := structure(fields.get("messages"))):
        body = object_in(fields.get("modelparameters")) | {"messages": messages}
    own = {k: v for k, v in body.items() if k not in _ADDED and not k.startswith("litellm_")}
    return own or None
