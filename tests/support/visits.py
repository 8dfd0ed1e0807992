"""A conversation with tool calls, written as its turns."""

from support.traces import assistant, llm, log, result, tool, user


def visit(name, *turns, prompt="You book vet visits.", model="m", **fields):
    """A text is the user's turn, a 1-tuple the model's, and a 3-tuple a call with its result."""
    history, steps = [{"role": "system", "content": prompt}], []
    for at, turn in enumerate(turns):
        if isinstance(turn, str):
            history.append(user(turn))
            continue
        call = f"{name}-call-{at}"
        reply = assistant(*turn) if len(turn) == 1 else assistant(None, (call, *turn[:2]))
        steps.append(llm(list(history), reply, model=model, **fields))
        history.append(reply)
        if len(turn) == 3:
            steps.append(tool(*turn, call_id=call))
            history.append(result(call, turn[2]))
    return log(name, *steps)
