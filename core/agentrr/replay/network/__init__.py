"""The agent's network: how it is cut off, what stands in its place, and what may still go live.

`isolation.py` leads each of the agent's connections to agentrr, by `namespace.py` or else by
`python_hook.py`. `connections.py` ends TLS and finds the protocol. None of these decides what the
answer is: `gateway.py` does, by `policy.py`, and `traffic.py` keeps the account.
"""
