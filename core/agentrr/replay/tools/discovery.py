"""Complete a tool policy from the recorded runs and the agent's source, to spare flags.

For a retrieval, the function to mock is the agent's own retriever, LangChain's
`VectorStoreRetriever`, or else the closest node around it that calls no model or tool.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from agentrr.assembly.tree import Tree
from agentrr.errors import AgentrrError
from agentrr.model import Run, Span
from agentrr.replay.matching.recorded_calls import RecordedCalls, ancestors
from agentrr.replay.network.exchanges import has_http
from agentrr.replay.stubs import FORMS
from agentrr.replay.tools.hook.functions import FunctionIndex, is_generator
from agentrr.replay.tools.hook.messages import FoundFunction
from agentrr.replay.tools.policy import ToolPolicy
from agentrr.replay.tools.sources import AgentSources, parsed_file

# Retrievers whose code is a library's, by the name of their spans, which is their class's.
_LIBRARY_RETRIEVERS = {
    "VectorStoreRetriever": (
        "langchain_core.vectorstores.base",
        ("_get_relevant_documents", "_aget_relevant_documents"),
    ),
}


def with_found_tools(
    tools: ToolPolicy, runs: Sequence[Run], command: Sequence[str], is_offline: bool
) -> ToolPolicy:
    """Add the hand-offs, and the functions that carry out the recorded tools.

    Only an offline replay looks beyond what the flags name: there a wrong guess reaches nothing.
    """
    if tools.fill_results and not is_offline:
        raise AgentrrError("--fill-results lets the real tools run, so it needs --offline")
    recorded, sources = [RecordedCalls(run) for run in runs], AgentSources(command)
    handoffs = frozenset(name for calls in recorded for name in calls.handoffs)
    tools = replace(tools, handoffs=handoffs, functions=_nodes_renamed(tools, runs[0]))
    known = {name for calls in recorded for name in calls.tools}
    names = known.union(tools.unrecorded) - handoffs - tools.functions.keys()
    named_files = [path for module in tools.modules for path in sources.files_of(module)]
    found = find_functions(named_files, names)
    if searches := is_offline and not tools.others_live:
        lacking = names - {function.tool for function in found}
        found += find_functions(sources.texts, lacking, any_table=True)
        found += _retrievals(runs, tools, sources)
    for name in sorted(tools.wanted):
        found += _wanted(name, runs[0], [*named_files, *sources.texts])
    for name in sorted(tools.stubs.keys() - tools.functions.keys() - {f.tool for f in found}):
        found += (functions := find_functions(sources.texts, [name]))
        if not (functions or name in known or tools.fill_results):
            raise AgentrrError(
                f"--stub {name}: neither {runs[0].title} nor the agent's source has that tool; "
                f"the run's are {', '.join(sorted(known)) or 'none'}.\nName its function with "
                f"--tool {name}=MODULE:FUNCTION, or {FORMS}"
            )
    if searches and has_http(runs[0]):
        mocked = {*tools.wanted, *tools.functions, *tools.stubs}
        mocked |= tools.new_tools.intersection(function.tool for function in found)
        tools = replace(tools, unmocked=frozenset(known - mocked - handoffs - tools.live))
    return replace(tools, found=tuple(dict.fromkeys(found)), has_searched=searches)


def find_functions(
    files: Collection[str], names: Collection[str], any_table: bool = False
) -> list[FoundFunction]:
    if not (files and names):
        return []
    index = FunctionIndex({path: parsed_file(path) for path in files})
    return [
        FoundFunction(name, definition.path, definition.qualified)
        for name, definitions in index.find(names, any_table).items()
        if not any(is_generator(definition.node) for definition in definitions)
        for definition in definitions
    ]


def _in_library(name: str) -> list[FoundFunction]:
    module, methods = _LIBRARY_RETRIEVERS.get(name, ("", ()))
    return [FoundFunction(name, module, f"{name}.{method}") for method in methods]


def _wanted(name: str, run: Run, files: Collection[str]) -> list[FoundFunction]:
    """For `--tool NAME`."""
    if found := find_functions(files, [name]) or _in_library(name):
        return found
    is_recorded = any(span.title == name for span in run.spans)
    problem = "no function of the agent has that name" if is_recorded else "no span has that name"
    raise AgentrrError(f"--tool {name}: {problem}; write it as NAME=MODULE:FUNCTION")


def _retrievals(
    runs: Sequence[Run], tools: ToolPolicy, sources: AgentSources
) -> list[FoundFunction]:
    """Mock each retrieval, or else the closest node around it: it needs an index and embeddings."""
    choices = set()
    for run in runs:
        inside, tree = RecordedCalls(run, tools.named).inside, Tree(run.spans)
        for step in run.steps:
            if step.kind == "retrieval" and step not in inside and step.output is not None:
                choices.add((step.title, *(node.title for node in _nodes_around(step, run, tree))))
    found: list[FoundFunction] = []
    own = find_functions(sources.texts, {n for c in choices for n in c}) if choices else []
    for names in sorted(choices):
        if (tools.live | tools.named).isdisjoint(names):
            options = ([f for f in own if f.tool == name] or _in_library(name) for name in names)
            found += next(filter(None, options), [])
    return found


def _nodes_around(step: Span, run: Run, tree: Tree) -> Iterator[Span]:
    """From the inside out, as long as they hold no model call or tool, which a mock would skip."""
    busy = {a for s in run.steps if s.kind in ("llm", "tool") for a in ancestors(s, tree)}
    return (node for node in ancestors(step, tree) if node not in busy and node.output is not None)


def _nodes_renamed(tools: ToolPolicy, run: Run) -> dict[str, tuple[str, str]]:
    """`--tool RETRIEVAL=MODULE:NODE` means the node, whose function returns the node's result."""
    functions, tree = dict(tools.functions), Tree(run.spans)
    for step in run.steps:
        if step.kind == "retrieval" and step.title in functions:
            name = functions[step.title][1].rpartition(".")[2]
            if name in (node.title for node in _nodes_around(step, run, tree)):
                functions[name] = functions.pop(step.title)
    return functions
