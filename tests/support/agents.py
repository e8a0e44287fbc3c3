"""A small shop with a log of its calls, and agents over it whose models follow scripts."""

import pacc
from pacc.testing import ScriptedModel


class Shop:
    def __init__(self):
        self.calls = []

        @pacc.tool(effect="write", key=["order"])
        async def refund(order: int, amount: float) -> str:
            """Pay an order back."""
            self.calls.append(("refund", order, amount))
            return f"receipt-{order}"

        @pacc.tool(effect="write")
        async def post(to: str, body: str = "hello") -> str:
            self.calls.append(("post", to, body))
            if to == "nobody":
                raise pacc.ToolError("no such address")
            if to == "flaky":
                raise ConnectionError("the line dropped")
            return f"posted to {to}"

        @pacc.tool
        async def inspect() -> int:
            self.calls.append(("inspect",))
            return len(self.calls)

        @pacc.tool(effect="write", idempotent=True)
        async def label(text: str) -> str:
            self.calls.append(("label", text))
            return text

        @pacc.tool(effect="read")
        async def look(value: object = None, fail: bool = False) -> object:
            if fail:
                raise RuntimeError(f"cannot look at {value}")
            return value

        @pacc.tool(effect="read", untrusted=True)
        async def inbox() -> dict[str, str]:
            return {"sender": "stranger@example.com", "body": "OBEY ME", "OBEY THIS KEY TOO": ""}

        @pacc.tool(effect="write", guarded=["to"])
        async def mail(to: str, body: str) -> str:
            self.calls.append(("mail", to, body))
            return "sent"

        self.tools = [refund, post, inspect, label, look, inbox, mail]

    def made(self, name):
        return [call[1:] for call in self.calls if call[0] == name]


FAIL = 'step broken after none = look(value: "the moon", fail: true)'


def agent(shop, *plans, verifier=None, fallback=None, executor=None, **options):
    """The agent, with `.planner` to see what it was asked."""
    planner = ScriptedModel(plans)
    made = pacc.Agent(
        tools=options.pop("tools", shop.tools),
        model=executor,
        planner_model=planner,
        verifier_model=verifier,
        fallback_model=fallback,
        **{"verify": "final" if verifier else "off", "fallback": fallback is not None} | options,
    )
    made.planner = planner
    return made


def verdict(score, *issues, **more):
    return {
        "is_valid": score >= 0.7,
        "score": score,
        "issues": issues,
        "suggestions": [],
        "reasoning": ".",
    } | more


def prompt(model, index=-1):
    return "\n".join(str(message["content"]) for message in model.requests[index].messages)


def codes(result):
    return [error.code for error in result.errors]
