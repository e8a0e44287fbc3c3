"""Whether an answer reached the client, which decides what the same plan means when it is sent again.

A handler returns before its result is written, and the SDK does not say what became of it. So the transports report
what they write. In doubt an answer counts as lost: a plan that attaches to its earlier run repeats no write.
"""

import anyio

from pacc.gateway.answers import Answer
from pacc.gateway.session import Session


class Delivery:
    """The answer to one request, on its way."""

    def __init__(self) -> None:
        # The request's handler runs inside it.
        self.scope = anyio.CancelScope()
        self._held: tuple[Session, Answer] | None = None
        self._is_written = False

    def hold(self, session: Session, answer: Answer) -> None:
        self._held = session, answer

    async def written(self) -> None:
        if self._held is not None and not self._is_written:
            self._is_written = True
            session, answer = self._held
            await session.delivered(answer)

    async def close(self) -> None:
        """Nothing more can be written."""
        self.scope.cancel()
        if not self._is_written:
            await self.lose()

    async def lose(self) -> None:
        """Also after it was written, since a client ignores the answer to a request that it has cancelled."""
        if (held := self._held) is not None:
            self._held = None
            session, answer = held
            await session.lost(answer)
