"""The digest of a call: whom it asks, and what. It keeps a recorded result from going to other arguments.

A call's id says only where in the program it is made. If a value before it comes out differently on a resume, a list
can shift, and the same id then stands for another call.

A long part of a value is hashed once, and its hash stands in for it from then on. So a call costs what is new in it,
however large the values or the conversation that it shares with earlier calls. spec/journal.md defines the encoding.
"""

import sys
from hashlib import sha256
from json.encoder import encode_basestring
from operator import is_
from typing import assert_never

import attrs

from pacc_runtime.machine.commands import AskPerson, CallModel, CallTool, CheckGuardrail, Command, UseKey
from pacc_runtime.values import Json

# In hexadecimal digits. It guards against accidents, and each one is compared with just one other.
_DIGEST_LENGTH = 16
_LONGEST_UNHASHED = 256
_CHARACTERS_PER_SWEEP = 4 << 20


class CallDigests:
    """Those of one run."""

    def __init__(self, format: int) -> None:
        self._is_kept = format >= 2
        # By `id`. Values never change, and holding one keeps its id from being used again.
        self._hashes: dict[int, str] = {}
        self._held: dict[int, Json] = {}
        # The messages of recent requests and their hash, by the `id` of the last message.
        self._conversations: dict[int, tuple[list[Json], str]] = {}
        self._until_sweep = _CHARACTERS_PER_SWEEP

    def of(self, command: Command) -> str:
        """Empty for a run of format 1."""
        if not self._is_kept:
            return ""
        if self._until_sweep < 0:
            self._sweep()
        if isinstance(command, CallTool):
            text = f'"tool",{self._encode(command.tool.name)},{self._encode(command.arguments)}'
            return _hash(text)[:_DIGEST_LENGTH]
        parts: tuple[Json, ...]
        match command:
            case CallModel():
                request = attrs.asdict(command.request, recurse=False)
                parts = "model", request | {"messages": self._chain(command.request.messages)}
            case CheckGuardrail():
                parts = "guardrail", command.tool, command.guardrail, command.subject
            case AskPerson():
                parts = "person", command.reason, command.tool, command.arguments
            case UseKey():
                parts = "key", command.tool.name, command.action, command.arguments
            case _:
                assert_never(command)
        return _hash(",".join(map(self._encode, parts)))[:_DIGEST_LENGTH]

    def matches(self, command: Command, recorded: str) -> bool:
        """An entry without a digest is matched by its call's id alone."""
        return not recorded or recorded == self.of(command)

    def _chain(self, messages: list[Json]) -> str:
        """Each message is hashed with the hash of those before it, so a turn goes on from the turn before."""
        done, chained = 0, ""
        for length in range(len(messages), 0, -1):
            earlier, hashed = self._conversations.get(id(messages[length - 1]), ([], ""))
            if len(earlier) == length and all(map(is_, earlier, messages)):
                done, chained = length, hashed
                del self._conversations[id(earlier[-1])]
                break
        for message in messages[done:]:
            chained = _hash(chained + self._encode(message))
        if messages:
            self._conversations[id(messages[-1])] = messages, chained
            self._until_sweep -= _LONGEST_UNHASHED
        return chained

    def _encode(self, value: Json) -> str:
        if type(value) is int:
            return repr(value)
        if (known := self._hashes.get(id(value))) is not None:
            return known
        if isinstance(value, str):
            text = encode_basestring(value)
        elif isinstance(value, dict):
            members = [f"{encode_basestring(key)}:{self._encode(value[key])}" for key in sorted(value)]
            text = "{" + ",".join(members) + "}"
        elif isinstance(value, (list, tuple)):
            text = "[" + ",".join(map(self._encode, value)) + "]"
        elif isinstance(value, bool):
            return "true" if value else "false"
        else:
            return "null" if value is None else repr(value)
        if len(text) <= _LONGEST_UNHASHED:
            return text
        self._until_sweep -= len(text)
        self._held[id(value)] = value
        self._hashes[id(value)] = hashed = "#" + _hash(text)
        return hashed

    def _sweep(self) -> None:
        """Let go of the values that nothing else holds, such as the prompts of calls that have ended."""
        self._conversations.clear()
        # Newest first, since a value is added after its parts and holds them.
        for key in reversed(list(self._held)):
            # One reference is the dictionary's, and one the argument's.
            if sys.getrefcount(self._held[key]) <= 2:
                del self._held[key], self._hashes[key]
        self._until_sweep = _CHARACTERS_PER_SWEEP + _LONGEST_UNHASHED * len(self._held)


def _hash(text: str) -> str:
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()
