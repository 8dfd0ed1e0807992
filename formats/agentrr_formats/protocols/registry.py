"""Every model API that agentrr serves, records and reads."""

from agentrr_formats.protocols.anthropic_messages import AnthropicMessages
from agentrr_formats.protocols.model_api import ModelApi
from agentrr_formats.protocols.openai_chat import OpenAiChat
from agentrr_formats.protocols.openai_responses import OpenAiResponses

APIS: list[ModelApi] = [OpenAiChat(), OpenAiResponses(), AnthropicMessages()]

PROVIDERS = list(dict.fromkeys(api.provider for api in APIS))
# For messages.
API_TITLES = f"{', '.join(api.title for api in APIS[:-1])} or {APIS[-1].title}"
BASE_URL_VARIABLES = " or ".join(provider.url_variables[0] for provider in PROVIDERS)
