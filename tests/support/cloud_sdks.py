"""Requests through boto3 and google-genai, each to a server on this machine."""

import json

import boto3
from botocore.config import Config
from google import genai
from google.oauth2.credentials import Credentials

ARN = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.claude-v1:0"
ASKED = [{"role": "user", "content": [{"text": "go"}]}]


def bedrock(url, **config):
    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}
    where = {"endpoint_url": url, "region_name": "eu-west-1"}
    return boto3.client("bedrock-runtime", **where, **keys, config=Config(**config))


def converse(url, stream, model="m", **more):
    """The content and the stop reason, put together as a user of the stream would."""
    if not stream:
        reply = bedrock(url).converse(modelId=model, messages=ASKED, **more)
        return reply["output"]["message"]["content"], reply["stopReason"]
    blocks, reason = {}, None
    for event in bedrock(url).converse_stream(modelId=model, messages=ASKED, **more)["stream"]:
        ((kind, data),) = event.items()
        reason = data.get("stopReason", reason)
        if kind == "contentBlockStart":
            blocks[data["contentBlockIndex"]] = data["start"]
        elif kind == "contentBlockDelta":
            block, delta = blocks.setdefault(data["contentBlockIndex"], {}), data["delta"]
            if "toolUse" in delta:
                block["toolUse"]["input"] = json.loads(delta["toolUse"]["input"])
            elif "reasoningContent" in delta:
                thought = block.setdefault("reasoningContent", {"reasoningText": {}})
                thought["reasoningText"] |= delta["reasoningContent"]
            else:
                block |= delta
    return list(blocks.values()), reason


def invoke(url, stream, model, body):
    """The body, or each chunk of it."""
    client, given = bedrock(url), {"modelId": model, "body": json.dumps(body)}
    if not stream:
        return json.load(client.invoke_model(**given)["body"])
    events = client.invoke_model_with_response_stream(**given)["body"]
    return [json.loads(event["chunk"]["bytes"]) for event in events]


def generate(url, stream, vertex=False, **config):
    login = {"project": "p", "location": "europe-west4", "credentials": Credentials("none")}
    given = {"vertexai": True, **login} if vertex else {"vertexai": False, "api_key": "none"}
    with genai.Client(**given, http_options={"base_url": url}) as client:
        if not stream:
            return client.models.generate_content(model="m", contents="go", config=config)
        (whole,) = client.models.generate_content_stream(model="m", contents="go", config=config)
        return whole
