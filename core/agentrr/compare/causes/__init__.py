"""Tell the differences that are origins from those that are their effects.

An earlier difference explains a later one when it reached it: through the model's history, through
a tool's arguments, from a sub-agent to the tool that ran it, or because its words turn up in the
later value, as retrieved text does in a prompt. What is left unexplained in the same message is an
origin of its own. Other arguments explain another result, but not an outage, and not if they differ
only in a remark or in a new id. The model's own rewording explains only more rewording. If the
first real difference comes after it, that is an origin too, noted as `much the same request`.
"""
