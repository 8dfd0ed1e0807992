"""Random agent runs: one seed fixes what the agent does, and another everything that may vary."""

import random
import uuid
from datetime import UTC, datetime

from support.traces import assistant, llm, log, outcome, result, tool, user

TOOLS = ["get_account", "get_account", "search_docs", "score", "update_record"]
CAUSES = [
    "tool_result",
    "tool_error",
    "tool_args",
    "sampling",
    "input",
    "prompt",
    "params",
    "model_version",
    "context",
]


def plan(chance, turns, may_delegate=True):
    """For each turn its calls: a name, an argument, a result, and a sub-agent's own plan."""
    numbers = iter(chance.sample(range(10_000, 999_999), turns * 6))
    return [
        [
            ("delegate", next(numbers), next(numbers), plan(chance, chance.randint(1, 2), False))
            if may_delegate and chance.random() < 0.15
            else (chance.choice(TOOLS), next(numbers), next(numbers), None)
            for _ in range(chance.choice([1, 1, 2, 3]))
        ]
        for _ in range(turns)
    ]


def calls_in(turns):
    for turn in turns:
        for call in turn:
            yield from calls_in(call[3]) if call[3] else [call]


class Player:
    """Plays a plan. `cause` is planted at the call `target`, or at the turn that asks for it."""

    def __init__(self, noise, tied=False, cause=None, target=None):
        self.noise, self.tied, self.cause, self.target = noise, tied, cause, target
        self.steps, self.planted_id = [], None
        self.start = 1_790_000_000 + noise.randrange(10**7)

    def write(self, name, turns):
        answer = self.converse(
            turns, "You are the main agent.", "Handle case 7.", None, self.start
        )[0]
        return log(name, *self.steps, outcome(answer))

    def fresh_id(self):
        return uuid.UUID(int=self.noise.getrandbits(128)).hex

    def add(self, step, parent, start, end, planted=False):
        times = (self.start, self.start) if self.tied else (start, end)
        step |= {
            "id": step.get("id") or self.fresh_id(),
            "parent": parent,
            "time": times[0],
            "end": times[1],
        }
        self.steps.append(step)
        if planted:
            self.planted_id = step["id"]

    def converse(self, turns, system, task, parent, now):
        history = [{"role": "system", "content": system}, user(task)]
        settings = {"params": {"temperature": 0}, "response_model": "m-1"}
        for turn in turns:
            cause = self.cause if self.target in turn else None
            history = (
                [*history, user("Go on.")]
                if turn[0][1] % 3 == 0 or self.target in turn
                else history
            )
            history = self.tamper(cause, history, settings)
            calls = [
                ("call_" + self.fresh_id(), call) for call in self.noise.sample(turn, len(turn))
            ]
            listed = [(id_, call[0], self.arguments(call)) for id_, call in calls]
            reply = assistant("Let me see." if cause == "sampling" else "Checking.", *listed)
            at_model = cause is not None and not cause.startswith(("tool_result", "tool_error"))
            self.add(llm(history, reply, **settings), parent, now, now + 1, at_model)
            done = [(id_, *self.call(id_, call, parent, now + 1)) for id_, call in calls]
            history = [*history, reply, *(result(id_, value) for id_, value, _ in done)]
            now = max(end for _, _, end in done)
        self.add(llm(history, assistant("done"), **settings), parent, now, now + 1)
        return "done", now + 1

    def tamper(self, cause, history, settings):
        if cause == "params":
            settings["params"] = {"temperature": 1}
        elif cause == "model_version":
            settings["response_model"] = "m-2"
        elif cause == "prompt":
            return [
                {"role": "system", "content": history[0]["content"] + " Be terse."},
                *history[1:],
            ]
        elif cause == "input":
            return [*history[:-1], user("Go on, and hurry.")]
        elif cause == "context":
            return [history[0], *history[2:]]
        return history

    def arguments(self, call):
        return {"key": -1 if self.cause == "tool_args" and call is self.target else call[1]}

    def call(self, call_id, call, parent, now):
        name, _, value, inner = call
        cause = self.cause if call is self.target else None
        start = now + self.noise.random() / 10
        step = tool(name, self.arguments(call), None, call_id=call_id, id=self.fresh_id())
        if cause == "tool_error":
            self.add(step | {"id": None, "error": "timed out"}, parent, start, start + 0.5, True)
            start += 0.6
        end = start + 1 + self.noise.random()
        self.add(step, parent, start, end, cause == "tool_result")
        if inner:
            end = self.converse(
                inner, "You are a helper.", f"Look into {call[1]}.", step["id"], start
            )[1]
            step["end"] = step["time"] if self.tied else end
        moment = datetime.fromtimestamp(self.start if self.tied else start, UTC)
        step["output"] = {"value": -value if cause == "tool_result" else value}
        step["output"] |= {"request_id": self.fresh_id(), "as_of": moment.isoformat()}
        return step["output"], end


def pair(seed, cause=None):
    """Two step logs of one plan, and the id of the step in b at which `cause` was planted."""
    chance = random.Random(seed)
    turns = plan(chance, chance.randint(1, 6))
    target, tied = chance.choice(list(calls_in(turns))), chance.random() < 0.25
    a = Player(random.Random(seed + 1), tied, None, target)
    b = Player(random.Random(seed + 2), tied, cause, target)
    return a.write("a", turns), b.write("b", turns), b.planted_id
