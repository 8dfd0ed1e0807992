"""Short conversations, and the origins that bisect-divergence finds between two."""

from support.traces import assistant, llm, log, result, tool, user


def bisect(agentrr, a, b, *flags, code=1):
    return agentrr.json("bisect-divergence", log("a", *a), log("b", *b), *flags, code=code)


def origins(found):
    return [(origin["step"], origin["cause"]) for origin in found["origins"]]


def conversation(*turns, answer="approve", task="Go", edit=lambda history: history):
    """Each turn is some text, a tool's name, its arguments and its result."""
    history, steps = [user(task)], []
    for number, (text, name, arguments, value) in enumerate(turns):
        reply = assistant(text, (f"c{number}", name, arguments))
        steps += [llm(history, reply), tool(name, arguments, value, call_id=f"c{number}")]
        history = [*history, reply, result(f"c{number}", value)]
    return [*steps, llm(edit(history), assistant(answer))]


SCORE = ("Scoring.", "score", {"id": 1}, {"score": 720})
