"""Every model API that agentrr serves, records and reads."""

from agentrr_formats.protocols.anthropic_messages import AnthropicMessages
from agentrr_formats.protocols.bedrock_converse import BedrockConverse
from agentrr_formats.protocols.bedrock_invoke import BedrockInvoke
from agentrr_formats.protocols.gemini import Gemini
from agentrr_formats.protocols.model_api import ModelApi
from agentrr_formats.protocols.openai_chat import AZURE, OpenAiChat
from agentrr_formats.protocols.openai_responses import OpenAiResponses
from agentrr_formats.protocols.vertex import VertexClaude, VertexGemini

# A path belongs to the first that serves it.
APIS: list[ModelApi] = [
    OpenAiChat(),
    OpenAiResponses(),
    AnthropicMessages(),
    BedrockConverse(),
    BedrockInvoke(),
    VertexGemini(),
    VertexClaude(),
    Gemini(),
]

PROVIDERS = [*dict.fromkeys(api.provider for api in APIS), AZURE]
# For messages.
API_TITLES = f"{', '.join(api.title for api in APIS[:-1])} or {APIS[-1].title}"
BASE_URL_VARIABLES = " or ".join(name for p in PROVIDERS for name in p.url_variables[:1])
