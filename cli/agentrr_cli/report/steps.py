"""A run's steps for a report: when each ran, what it was given, and what came of it."""

from collections.abc import Iterator, Mapping

from agentrr.bundle.content import ContentHashes
from agentrr.decision.writes import ToolEffects
from agentrr.model import History, Part, Run, Span
from agentrr.model.times import format_time
from agentrr.text.escapes import with_characters
from agentrr_cli.render.finding import Fact
from agentrr_cli.render.marks import Mark
from agentrr_cli.render.payload import unfolded
from agentrr_cli.render.run import duration, gap_list, model_of, tokens_of
from agentrr_cli.render.step import BLOB_LIMIT, TEXT_LIMIT, parameters_of, part_heading, tool_names
from agentrr_cli.render.story import Entry, story_of
from agentrr_cli.render.summary import summary_of
from agentrr_cli.render.terminal import abridge, plural
from agentrr_cli.render.wording import abridged_list
from agentrr_cli.report.document import ReportPassage, RunView, StepView, TimelineRow, anchor
from agentrr_cli.report.timeline import Timeline, badges, mark_of, what_matters, what_was_done

MOST_STEPS = 300
_MOST_MESSAGES = 40
_RANK: dict[Mark, int] = {"cause": 0, "origin": 1, "failed": 2, "effect": 3, "same": 4}


def facts(**texts: str | None) -> list[Fact]:
    """A fact for each text that is not empty, labelled by its keyword."""
    return [Fact(k.replace("_", " ").capitalize(), [text]) for k, text in texts.items() if text]


class RunViewer:
    """Builds a run's `RunView`. In a long run, marked steps are the last to be left out."""

    def __init__(
        self, run: Run, side: int, marks: Mapping[Span, Mark], effects: ToolEffects, full: bool
    ) -> None:
        self._run, self._side, self._marks, self._full = run, side, marks, full
        self.entries = story_of(run, effects)
        self._hashes = ContentHashes()
        self._shown_at: dict[History, str] = {}  # the first step shown that had each message

    def view(self, title: str, scale_ns: int) -> RunView:
        run, entries, kept = self._run, self.entries, what_matters(self.entries, self._marks)
        ranked = sorted(
            entries, key=lambda e: (e not in kept, _RANK[mark_of(e, self._marks)], e.only_calls)
        )
        shown = sorted(ranked[: None if self._full else MOST_STEPS], key=lambda e: e.span.pos)
        took = duration(run.start_ns, run.end_ns)
        about = facts(
            input="not recorded" if run.input is None else abridge(run.input, 400) or "empty",
            outcome="not recorded" if run.outcome is None else abridge(run.outcome, 400) or "empty",
            error=run.error and abridge(run.error, 400),
            started=None if run.start_ns is None else f"{format_time(run.start_ns)}, took {took}",
            trace=run.trace_id,
            session=run.session_id,
            origin=run.origin,
            run_hash=run.hash.hex(),
        )
        timeline = Timeline(run, self._side, self._marks, {e.span for e in shown}, scale_ns)
        failures: dict[str | None, list[TimelineRow]] = {}
        for entry in shown:
            if entry.failed:
                failures.setdefault(summary_of(entry.span).failure, []).append(timeline.row(entry))
        return RunView(
            title=title,
            facts=about,
            failures=list(failures.values()),
            failures_omitted=sum(e.failed for e in entries) - sum(e.failed for e in shown),
            timeline=timeline.of(entries, self._full),
            steps=list(map(self._step, shown)),
            omitted=len(entries) - len(shown),
        )

    def _step(self, entry: Entry) -> StepView:
        step, mark = entry.span, mark_of(entry, self._marks)
        return StepView(
            anchor=anchor(self._side, step),
            label=abridge(step.label, 120),
            mark=mark,
            badges=badges(entry, mark),
            done=what_was_done(step),
            facts=self._facts(step),
            passages=list(self._passages(step)),
        )

    def _facts(self, step: Span) -> list[Fact]:
        return facts(
            agent=step.agent,
            asked_by=None if step.caller is None else self._run.spans[step.caller].label,
            derived="from the messages; it has no span" if step.derived else None,
            model=model_of(step) if step.kind == "llm" else None,
            parameters=abridge(parameters_of(step), 400),
            tools=abridged_list(tool_names(step), 20),
            ended=", ".join(filter(None, [tokens_of(step), step.finish_reason])),
            source=step.provenance,
            gaps=gap_list(step.gaps),
            hash=step.hash.hex(),
            input_hash=self._hashes.input(step),
            output_hash=self._hashes.output(step),
        )

    def _passages(self, step: Span) -> Iterator[ReportPassage]:
        if step.kind != "llm":
            yield self._passage("Input", step.input)
            if step.error is None or step.output != step.error:
                yield self._passage("Output", step.output)
        else:
            yield from self._context(step)
            for part in step.reply or ():
                yield self._part("Answer", part)
            if not step.reply:
                yield self._passage("Answer", None if step.reply is None else "")
        if step.error is not None:
            yield self._passage("Error", ": ".join(filter(None, [step.error_type, step.error])))

    def _context(self, step: Span) -> Iterator[ReportPassage]:
        """Each message is printed once, or a long run's report would grow with its square."""
        new, link = [], step.history
        if link is None:
            yield self._passage("Given", None)
        while link is not None and (link not in self._shown_at or self._marks.get(step) == "cause"):
            new.append(link)
            link = link.previous
        if link is not None:
            earlier = f"the first {plural(link.length, 'message')} of {self._shown_at[link]}"
            yield ReportPassage(f"Given {earlier}{', then' if new else ''}", None)
        shown = new[: None if self._full else _MOST_MESSAGES]
        if hidden := len(new) - len(shown):
            yield ReportPassage(f"Given {plural(hidden, 'message')} that --full shows, then", None)
        for link in reversed(new):
            self._shown_at.setdefault(link, abridge(step.label, 120))
        for link in reversed(shown):
            for part in link.message.parts or [Part("text", "")]:
                yield self._part(f"Given, {abridge(link.message.role, 40)}", part)

    def _part(self, lead: str, part: Part) -> ReportPassage:
        what = "" if part.type == "text" else f": {part_heading(part)}"
        limit = BLOB_LIMIT if part.type == "other" else TEXT_LIMIT
        return self._passage(abridge(lead + what, 200), part.content, limit)

    def _passage(self, heading: str, text: str | None, limit: int = TEXT_LIMIT) -> ReportPassage:
        if not text:
            return ReportPassage(f"{heading}: {'not recorded' if text is None else 'empty'}", None)
        if self._full:
            return ReportPassage(heading, text)
        # A file or a script inside JSON is unreadable with its line ends escaped.
        text = with_characters(unfolded(text) if "\\n" in text else text)
        shown = text[:limit]
        return ReportPassage(heading, shown, len(text) - len(shown))
