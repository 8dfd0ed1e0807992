"""The model APIs and MCP: how replay serves them, and how recordings of them are read.

A reply that is rebuilt from a trace has all of this that the trace has: text, thinking and its
signature, tool calls with their ids and namespaces, custom tools' calls, refusals, phases,
citations, audio, further choices, the reason for stopping, the model and the token counts. Chat
Completions also gets log probabilities.
"""
