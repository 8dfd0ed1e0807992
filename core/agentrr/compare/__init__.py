"""Compare two runs: what differs, and which difference caused the others.

`runs.compare` does it in five passes.

1. Decide (`agentrr.decision`). Read each run's decision, and see whether it changed.
2. Align (`align/`). Pair each step with its counterpart: conversations first, then their model
   calls, then the tool calls of each. A failure and its retry count as one step.
   For two customers, `particulars.py` then finds the renaming between their names and ids.
3. Attribute (`causes/attribute.py`). Visit the pairs in order of time, and compare each one's
   input and output with `agentrr.diff`. A difference is an *effect* if earlier ones reached it:
   through the model's history, a tool's arguments, a sub-agent's result, or changed words that
   turn up in it. Otherwise it is an *origin*. Each pair keeps the set of origins behind its input
   and behind its output, so one pass is enough. A difference explains only what is no weightier
   than itself: a reworded sentence does not explain another refund.
4. Explain (`causes/explain.py`). Work back from the first differing write, or from the changed
   decision. An origin whose values turn up there (`uptake.py`) is the likely cause; failing that,
   one that is neither wording nor ordinary variation (`variation.py`); failing that, the reply.
5. Qualify (`gaps.py`, `environment.py`). Say what was not recorded, and what both runs share.
"""
