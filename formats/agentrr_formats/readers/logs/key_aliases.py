"""The key names and event names that are understood without a mapping."""

import re
import unicodedata
from functools import lru_cache

# For each field, its aliases, the most specific first. Case and punctuation do not count.
ALIASES: dict[str, str] = {
    "run_id": "run_id trace_id correlation_id execution_id workflow_id episode_id request_id "
    "req_id job_id task_id run trace conversation_id thread_id session_id",
    "session_id": "session_id conversation_id thread_id session",
    "id": "span_id event_id",
    "parent": "parent_span_id",
    "call_id": "tool_call_id call_id tool_use_id",
    "time": "start_time started_at timestamp time ts datetime asctime created_at date",
    "end": "end_time ended_at finished_at",
    "kind": "kind event event_type step_type type event_name msg message",
    "name": "name step_name",
    "agent": "agent agent_name agent_id",
    "input": "input inputs request query",
    "output": "output outputs response",
    "error": "error err exception error_message",
    "status": "status success ok",
    "tool": "tool tool_name function_name function action",
    "tool_input": "tool_input tool_args tool_arguments action_input args arguments kwargs",
    "tool_output": "tool_output tool_result tool_response observation result results",
    "prompt": "messages prompt ai_prompt llm_prompt llm_input model_input",
    "system_prompt": "system_prompt",
    "reply": "completion ai_raw_response ai_response llm_response llm_output model_response "
    "model_output raw_response reply",
    "model": "model model_name model_id model_version",
    "response_model": "response_model model_version",
    "fingerprint": "system_fingerprint",
    "provider": "provider",
    "region": "region",
    "finish_reason": "finish_reason stop_reason",
    "tools": "tools",
    "params": "params parameters",
    "temperature": "temperature",
    "top_p": "top_p",
    "seed": "seed random_seed",
    "max_tokens": "max_tokens",
    "usage": "usage",
    "input_tokens": "input_tokens prompt_tokens tokens_in",
    "output_tokens": "output_tokens completion_tokens tokens_out",
    "input_hash": "input_hash prompt_hash args_hash input_digest input_sha256",
    "output_hash": "output_hash response_hash result_hash output_digest output_sha256",
    "tool_hashes": "tool_result_hashes tool_output_hashes tool_hashes tool_result_hash",
    "state_before": "previous_state prev_state old_state state_before from_state",
    "state_after": "proposed_state new_state next_state state_after to_state state snapshot",
    "fallback_state": "fallback_state rollback_state restored_state",
    "guardrail": "guardrail guardrail_name validator",
    "verdict": "verdict passed allowed valid",
    "rule": "rule violation reason",
    "run_input": "user_input user_message user_query question",
    "decision": "decision final_decision",
    "outcome": "final_answer final_output final_result final_response answer outcome",
    "records": "steps events records entries logs snapshots transitions",
}
# Objects whose keys count as the record's own.
_HOLDER = re.compile(r"data|payload|extra|fields|attributes|context|ctx|details|.*meta(data)?")

_PHASE = (
    r"(call(ed|ing)?|use|invo(ke|ked|cation)|exec(ute|uted|ution)?|request|step|check)?"
    r"(start(ed)?|begin|end(ed)?|done|finish(ed)?|complet(e|ed|ion)|result|response|output|"
    r"error|failed)?"
)
_KINDS = {
    kind: re.compile(pattern)
    for kind, pattern in {
        "tool": rf"(on|call(ing)?|execute)?(tool|function){_PHASE}",
        "llm": rf"(on|call(ing)?)?(llm|model|chat(model)?|completion|generation|inference){_PHASE}",
        "retrieval": rf"(on)?retriev(al|er?){_PHASE}",
        "guardrail": r"(in|out)?(put)?guardrail.*|.*violation|validat(ion|or).*",
        "state": r"state(change|changed|update|updated)?|(state)?(snapshot|transition)",
        "outcome": r"outcome|decision|answer|final(answer|output|result|response|decision)?",
        "input": r"input|user(input|message|query)",
    }.items()
}
_PUNCTUATION = re.compile(r"[\W_]+")


@lru_cache(maxsize=4096)
def fold_key(key: str) -> str:
    return _PUNCTUATION.sub("", unicodedata.normalize("NFKC", key)).lower()


def _by_key() -> dict[str, list[tuple[str, int]]]:
    found: dict[str, list[tuple[str, int]]] = {}
    for field, keys in ALIASES.items():
        for rank, key in enumerate(keys.split()):
            found.setdefault(fold_key(key), []).append((field, rank))
    return found


FIELDS_BY_KEY = _by_key()


def is_holder(key: str) -> bool:
    return _HOLDER.fullmatch(fold_key(key)) is not None


def kind_of_event(event: str) -> str | None:
    name = fold_key(event[:60])
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(name)), None)
