"""The key of a call of a `once` tool, as the call's routine uses it. journal/keys.py has the rules.

A key is claimed after approval, and is put in doubt before a person is asked about its write. So no call waits for a
twin that is itself waiting for a person. Each answer is an outcome like any other, so a replay needs no keys.
"""

from collections.abc import Callable
from itertools import count
from typing import Literal

from pacc_runtime.machine.commands import CallTool, Failed, Outcome, Routine, UseKey
from pacc_runtime.values import Json


class Key:
    def __init__(self, write: CallTool, ask: Callable[[str, str], Routine[Outcome]]) -> None:
        """`ask` takes a message and what its question's id extends. It fails unless a person agrees."""
        self._write = write
        self._ask = ask
        self._uses = count(1)
        self._last_id = ""

    def claim(self) -> Routine[Outcome]:
        """`approved` lets the write be made. `returned` has a result that stands for it, and says whose it is."""
        answer = yield from self._use("claim")
        while answer.kind == "refused":
            decision = yield from self._ask(answer.message, self._last_id)
            if decision.kind == "returned":
                yield from self.record(decision.value)
                return Outcome("returned", decision.value)
            answer = yield from self._use("seize", answer.detail("in_doubt") or [])
        if answer.kind not in ("approved", "returned"):
            # The claim may have been made, and its answer lost.
            yield from self.release()
            raise Failed("budget", answer.message, "fatal")
        return answer

    def doubt(self) -> Routine[Outcome]:
        """`returned` if the key knows the result after all."""
        return self._use("doubt")

    def record(self, result: Json) -> Routine[None]:
        """For a result that a person or a lookup gave. An attempt records its own."""
        yield from self._use("record", result)

    def release(self) -> Routine[None]:
        """Nothing was written."""
        yield from self._use("release")

    def free(self) -> Routine[None]:
        """The write has been undone."""
        yield from self._use("free")

    def _use(
        self, action: Literal["claim", "seize", "record", "doubt", "release", "free"], result: Json = None
    ) -> Routine[Outcome]:
        write = self._write
        self._last_id = f"{write.call}:key{next(self._uses)}"
        outcome: Outcome = yield UseKey(
            self._last_id, write.identity, write.tool, write.arguments, action, result, write.cleanup
        )
        return outcome
