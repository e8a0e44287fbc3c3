"""Tools that book and unbook, and a log of what they did."""

import pacc


class Bookings:
    """`book` refuses the kinds in `full`, and `unbook` those in `stuck`. `plans` become tools too, in order."""

    def __init__(self, *plans, full=("full",), stuck=(), book=None, unbook=None):
        self.log, self.full, self.stuck = [], set(full), set(stuck)
        self.book = pacc.tool(self._book, name="book", **{"effect": "write"} | (book or {}))
        self.unbook = pacc.tool(self._unbook, name="unbook", **{"effect": "write"} | (unbook or {}))
        self.tools = [self.book, self.unbook, pacc.tool(self._tell, name="tell", effect="write")]
        for plan in plans:
            self.tools.append(pacc.compile(plan, tools=self.tools).plan)

    def _book(self, kind: str) -> str:
        if kind in self.full:
            raise pacc.ToolError("No room.")
        self.log.append(f"+{kind}")
        return kind

    def _unbook(self, id: str) -> None:
        if id in self.stuck:
            raise pacc.ToolError("Too late.")
        self.log.append(f"-{id}")

    def _tell(self, about: object = None) -> None:
        self.log.append(about)


def booked(*kinds):
    """A step with an undo for each kind."""
    return "".join(f'step {kind} = book(kind: "{kind}") undo unbook(id: {kind})\n' for kind in kinds)


FAIL = 'step last = book(kind: "full")\n'
