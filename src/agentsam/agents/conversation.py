"""A conversation in no provider's format, and how it is kept inside the model's window."""

import json
import re
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

_DROPPED = "[Dropped to save room. Call the tool again if you need it.]"
_DATA = re.compile(r"^(<(data[-\w]*) [^\n]*>\n)(.*?)(\n</\2>)$", re.DOTALL | re.MULTILINE)
_FULL = 0.75  # the rest of the window is for the reply
_LONGEST_OLD_ARGUMENT = 200


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any] | str
    """Text, if what the model sent is not a JSON object."""


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    cut_off: bool = False
    """It reached the limit on output tokens."""
    input_tokens: int = 0
    context_window: int | None = None
    native: str | None = None
    """The provider's own form, with the reasoning and signatures that it wants back."""
    paused: bool = False
    """The provider stopped a long turn, and expects to be asked to go on."""
    garbled: bool = False
    """It held a tool call that the provider could not read, and so did not pass on."""


@dataclass(frozen=True)
class Turn:
    reply: Reply
    results: list[str] = field(default_factory=list)
    """One for each call."""
    note: str = ""
    """What the harness says after them."""

    @property
    def size(self) -> int:
        said = self.reply.text + "".join(f"{c.name}{c.arguments}" for c in self.reply.calls)
        return len(said) + sum(map(len, self.results)) + len(self.note) + 40

    def shortened(self) -> "Turn":
        calls = [replace(call, arguments=_short(call.arguments)) for call in self.reply.calls]
        results = [min(result, _DROPPED, key=len) for result in self.results]
        return Turn(replace(self.reply, calls=calls), results, self.note)


@dataclass(frozen=True)
class ModelRequest:
    system: str
    user: str
    turns: list[Turn]
    tools: list[dict[str, Any]]
    number: int = 0
    """Turns taken so far, with those dropped from `turns`."""
    settings: dict[str, Any] = field(default_factory=dict)
    output_schema: dict[str, Any] | None = None
    summary: str = ""
    """What stands in for the turns that were removed."""
    wants_summary: bool = False

    @property
    def size(self) -> int:
        fixed = len(self.system) + len(self.user) + len(self.summary) + len(json.dumps(self.tools))
        return fixed + sum(turn.size for turn in self.turns)


@dataclass
class Window:
    """Sizes are in characters, converted by what the provider counted for the last request."""

    tokens: int | None
    characters_per_token: float = 3.0
    ceiling: float = 2_000_000
    """Lowered when a provider refuses a request as too long."""

    @property
    def room(self) -> int:
        known = self.tokens * _FULL * self.characters_per_token if self.tokens else self.ceiling
        return int(min(known, self.ceiling))

    def learn(self, request: ModelRequest, reply: Reply) -> None:
        self.tokens = self.tokens or reply.context_window
        if reply.input_tokens:
            self.characters_per_token = min(4.0, max(1.0, request.size / reply.input_tokens))

    def recent(self, turns: list[Turn]) -> int:
        """How many of the last turns stay whole when the rest are summarised."""
        sizes = accumulate(turn.size for turn in reversed(turns))
        return max(1, sum(size <= self.room // 4 for size in sizes))

    def fit(self, request: ModelRequest) -> ModelRequest:
        """Frees much at a time, because each change to old turns costs the provider's cache."""
        if request.size <= self.room:
            return request
        turns = list(request.turns)
        excess = request.size - self.room * 2 // 3
        for index, turn in enumerate(turns[:-1]):
            if excess > 0:
                turns[index] = turn.shortened()
                excess -= turn.size - turns[index].size
        while excess > 0 and len(turns) > 1:
            excess -= turns.pop(0).size
        request = replace(request, turns=turns)
        if request.size > self.room and turns:
            last, share = turns[0], self.room // 4 // max(1, len(turns[0].results))
            results = [clip(result, share) for result in last.results]
            request = replace(request, turns=[Turn(last.shortened().reply, results, last.note)])
        if request.size > self.room:
            user_room = max(len(request.user) - (request.size - self.room * 2 // 3), self.room // 4)
            request = replace(request, user=_shorter_prompt(request.user, user_room))
        return request


def clip(text: str, limit: int) -> str:
    """The start and the end."""
    if len(text) <= limit:
        return text
    half = max(1, limit // 2)
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters left out ...]\n{text[-half:]}"


def _shorter_prompt(prompt: str, room: int) -> str:
    """Cuts the longest data first, inside its tags, and the task only if that is not enough."""
    limit = max((len(block[3]) for block in _DATA.finditer(prompt)), default=0)
    shorter = prompt
    while len(shorter) > room and (limit := limit * 4 // 5):
        shorter = _DATA.sub(lambda b: b[1] + min(b[3], clip(b[3], limit), key=len) + b[4], prompt)
    return clip(shorter, room)


def _short(arguments: dict[str, Any] | str) -> dict[str, Any] | str:
    if isinstance(arguments, str):
        return {}
    return {
        name: "[dropped]" if len(str(value)) > _LONGEST_OLD_ARGUMENT else value
        for name, value in arguments.items()
    }
