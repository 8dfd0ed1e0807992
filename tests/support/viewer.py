"""Drive the viewer as a user does, through Textual's pilot."""

import asyncio
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from pathlib import Path

from agentrr_cli import options
from agentrr_cli.options.compare import choose
from agentrr_cli.view.app import Viewer
from agentrr_cli.view.source import RunSource

HOSTILE = (
    "[bold red]x[/] [@click=app.quit]y[/] [link=file:///etc]z[/link] [/nothing] :smile: $accent"
    " \x1b[2J\x1b]0;owned\x07\x1b]52;c;b3duZWQ=\x07\x9b31m\r\u202e\ud83d 漢字"
)


def hostile_steps(variant):
    """A step log's lines, with hostile text in every field that the viewer shows."""
    text = HOSTILE + variant
    call = {"id": "1", "function": {"name": HOSTILE, "arguments": "{}"}}
    steps = [
        dict.fromkeys(("model", "finish_reason", "agent"), text)
        | {"kind": "llm", "params": {text: text}, "tools": [{"name": text}]}
        | {"input": [{"role": text, "content": text}, {"role": "user", "content": text}]}
        | {"output": {"role": "assistant", "content": text, "tool_calls": [call]}},
        {"kind": "tool", "name": HOSTILE, "call_id": "1", "input": {text: text}, "error": text},
        {"kind": "tool", "name": "send", "input": {"to": text}, "output": {text: "W" * 300}},
        {"kind": "outcome", "output": {"decision": text}},
    ]
    return [step | {"run_id": text, "session_id": text} for step in steps]


class User:
    """Each call presses keys, waits for the viewer to finish, and returns the screen's text."""

    def __init__(self, runner, pilot, context):
        self._run = partial(runner.run, context=context)
        self._pilot, self.app = pilot, pilot.app

    def __call__(self, *keys):
        return self._run(self._press(keys))

    def resize(self, *size):
        self._run(self._pilot.resize_terminal(*size))
        return self()

    def click(self, x, y):
        self._run(self._pilot.click(offset=(x, y)))
        return self()

    async def _press(self, keys):
        for key in keys or [None]:
            if key is not None:
                await self._pilot.press(key)
            if key in (None, "enter", "escape", "b", "B") or key is keys[-1]:
                await self._settle()
        self.strips = self.app.screen._compositor.render_strips()
        return self.text

    async def _settle(self):
        await self._pilot.pause()
        while any(not worker.is_finished for worker in self.app.workers):
            await self._pilot.pause()
        await self._pilot.pause()

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.strips)

    @property
    def chosen(self):
        """The row that the cursor is on."""
        [row] = [line for line in self.text.splitlines() if line.startswith(">")]
        return " ".join(row[1:].split())


@contextmanager
def viewing(*references, size=(80, 24), where=None):
    source = RunSource(choose(options.finder(Path(".agentrr")), None), where)
    started, done = asyncio.Queue(), asyncio.Event()

    async def run():
        async with Viewer(source, list(map(str, references))).run_test(size=size) as pilot:
            started.put_nowait((pilot, copy_context()))
            await done.wait()

    async def start():
        task, ready = asyncio.create_task(run()), asyncio.create_task(started.get())
        await asyncio.wait([task, ready], return_when=asyncio.FIRST_COMPLETED)
        return task, task.result() if task.done() else ready.result()

    async def stop(task):
        done.set()
        await task

    with asyncio.Runner() as runner:
        task, started_with = runner.run(start())
        try:
            user = User(runner, *started_with)
            user()
            yield user
        finally:
            runner.run(stop(task))
