"""The variables of an agent whose network is open. Only this file's own server is aimed at."""

import socket
from pathlib import Path

import pytest

from agentrr.replay.adapter import Redirection
from agentrr_formats.protocols.environment import DUMMY_KEY, agent_variables
from support.agents import llm, program
from support.driver import write_lines

URL = "http://127.0.0.1:1"


def variables(environment, providers=(), is_sealed=False, has_live_calls=False):
    redirection = Redirection(
        URL, environment, "replay", frozenset(providers), is_sealed, has_live_calls
    )
    return environment | agent_variables(redirection)


@pytest.mark.parametrize("place", ["BASE_URL", "RESOURCE"])
def test_anthropics_client_for_foundry_is_redirected(agentrr, monkeypatch, place):
    write_lines("run.jsonl", [llm("go", "recorded")])
    with socket.create_server(("127.0.0.1", 0)) as production:
        url = f"http://127.0.0.1:{production.getsockname()[1]}"
        monkeypatch.setenv(f"ANTHROPIC_FOUNDRY_{place}", url)
        monkeypatch.setenv("ANTHROPIC_FOUNDRY_API_KEY", "REAL-KEY")
        command = program(f"""
            import anthropic
            client = anthropic.AnthropicFoundry()
            assert client.api_key != "REAL-KEY" and client.base_url.host == "127.0.0.1"
            assert not str(client.base_url).startswith("{url}/")
            client.messages.create(model="m", max_tokens=9, messages=[user()])
        """)
        assert agentrr.json("replay", "run.jsonl", *command)["served"] == 1


def test_exporters_lose_their_servers_and_keys():
    production = {
        "MLFLOW_TRACKING_URI": "https://production.test",
        "MLFLOW_TRACKING_TOKEN": "production",
        "LANGSMITH_RUNS_ENDPOINTS": '[{"api_url": "https://production.test"}]',
        "LANGFUSE_SECRET_KEY": "production",
    }
    assert "production" not in str(variables(production))
    assert variables({"MLFLOW_TRACKING_URI": "./mlruns"})["MLFLOW_TRACKING_URI"] == "./mlruns"


def test_no_variable_is_set_that_crashes_a_client():
    assert "OPENAI_API_BASE" in variables({})
    assert "OPENAI_API_BASE" not in variables({"AZURE_OPENAI_ENDPOINT": "https://azure.test"})
    assert "OPENAI_API_BASE" not in variables({}, ["Azure"])
    assert "OTEL_EXPORTER_OTLP_TIMEOUT" not in variables({})  # Node reads it as milliseconds


def test_cloud_credentials_stay_where_a_live_call_may_need_them():
    def key(**how):
        return variables({"AWS_ACCESS_KEY_ID": "real"}, **how)["AWS_ACCESS_KEY_ID"]

    assert key() == key(is_sealed=True, has_live_calls=True) == "real"
    assert key(is_sealed=True) == key(providers=["aws.bedrock"]) == DUMMY_KEY


def test_an_agent_whose_provider_cannot_be_redirected_is_not_started(agentrr):
    write_lines("run.jsonl", [llm("go", "recorded", provider="cohere")])
    command = program("ran('agent'); ask(user())")
    error = agentrr("replay", "run.jsonl", *command, code=2).err
    assert "llm#1 called cohere" in error and not Path("ran.txt").exists()
    assert agentrr.json("replay", "run.jsonl", "--online", *command)["identical"]
