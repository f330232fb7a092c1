"""What happens in a session, and memem's answer, in terms that hold for every agent."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from memories.checks.steps import Call
from recall import already_loaded, framing


@dataclass(frozen=True)
class Agent:
    """What recall has to know of the program that it speaks to."""

    name: str
    # The files of instructions that it loads by itself in a folder. What they say is not said again.
    instruction_files: Callable[[Path], Iterable[already_loaded.InstructionFile]] = already_loaded.claude_files
    # How it measures a text against its limit for one answer, which is taken to be 10,000.
    size: Callable[[str], int] = framing.size
    # If not, only a guard speaks before a tool, and the call's notes come with its result.
    takes_context_before_tools: bool = True
    # Whether two calls, by their ids, were made in one reply, and so with no result read in between.
    in_one_reply: Callable[[str, str], bool] = lambda first, second: False
    # Whether this run takes a single prompt, into which it would paste the start list, and ends with the answer.
    is_one_shot: Callable[["EventOrigin"], bool] = lambda origin: False


@dataclass(frozen=True)
class EventOrigin:
    """Where an event happens."""

    agent: Agent
    session: str = ""
    cwd: str = ""
    subagent: str = ""  # its id, as it has a context of its own
    transcript: str = ""
    # The part of its environment that the hook sends. It may hold keys, so it is never stored or logged.
    environment: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)


class Start(StrEnum):
    NEW = "startup"
    RESUME = "resume"
    FORK = "fork"
    CLEAR = "clear"
    COMPACT = "compact"


@dataclass(frozen=True)
class Started:
    origin: EventOrigin
    how: Start = Start.NEW


@dataclass(frozen=True)
class Prompted:
    """The user's own words, without what the agent added. Of a slash command, only its arguments."""

    origin: EventOrigin
    text: str
    stands_alone: bool = True  # it is no slash command's arguments, answer to a question, or plan


@dataclass(frozen=True)
class BeforeTool:
    origin: EventOrigin
    call: Call


@dataclass(frozen=True)
class AfterTool:
    origin: EventOrigin
    call: Call
    output: str = ""
    failed: bool = False  # known to have failed; an agent that does not say leaves this false


@dataclass(frozen=True)
class Fetched:
    """One of memem's own tools has answered with this text."""

    origin: EventOrigin
    text: str


@dataclass(frozen=True)
class Delegated:
    """A subagent is about to be started with this task."""

    origin: EventOrigin
    task: str
    kind: str = ""  # the type of subagent
    call_id: str = ""


@dataclass(frozen=True)
class SubagentStarted:
    """`origin.subagent` names it. Its task is that of the `Delegated` with this `call_id`, or else of this `kind`."""

    origin: EventOrigin
    kind: str = ""
    call_id: str = ""


@dataclass(frozen=True)
class Finished:
    """The agent ends its turn."""

    origin: EventOrigin
    is_retry: bool  # a hook has sent it back already
    is_attended: Callable[[EventOrigin], bool]  # whether a person is there; asked only when it matters


@dataclass(frozen=True)
class Ended:
    """The session, or the part of it that is about to be compacted, is ready to be mined."""

    origin: EventOrigin
    cleared: bool = False  # the user goes on in a new session
    forgets: bool = False  # its context is about to be emptied, and no `Started` will say so


Event = Started | Prompted | BeforeTool | AfterTool | Fetched | Delegated | SubagentStarted | Finished | Ended


@dataclass(frozen=True)
class HookAnswer:
    context: str = ""  # for the model
    message: str = ""  # for the user
    refusal: str = ""  # why the tool call must not run, for the model; only ever answers BeforeTool
    sends_back: str = ""  # why the turn must go on, for the model; only ever answers Finished
