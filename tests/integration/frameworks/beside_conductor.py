"""Runs the same declarations from Conductor's SDK and from `pacc.conductor`, and prints what happened as JSON."""

import inspect
import json

import conductor.ai.agents as theirs

import pacc
import pacc.conductor as ours
from pacc.testing import ScriptedModel


def outcomes(sdk):
    sent = []

    @sdk.tool
    async def look() -> str:
        return "tea"

    def mail(text: str) -> str:
        sent.append(text)
        return f"sent {text}"

    look_up = sdk.Step("a", [sdk.Op("look", {})], depends_on=[])
    plan = sdk.Plan(
        [look_up, sdk.Step("b", [sdk.Op("mail", {"text": sdk.Ref("a")})], ["a"], parallel=False)],
        [sdk.Validation("look", {}, "$ === 'tea'")],
        on_failure=[sdk.Action("look")],
    )
    generated = sdk.Op("mail", generate=sdk.Generate("Write.", '{"text": ""}', 9, sdk.Ref("a")))

    def ending(**options):
        harness = ours.plan_execute("shop", tools=[look, sdk.tool(**options)(mail)])
        result = ours.AgentRuntime(approver=lambda call: False).run(harness, "Go.", plan=plan)
        return result.status, result.finish_reason

    model = ScriptedModel(["step a = 1"])
    planner = ours.Agent("planner", model, prefill_tools=[look.call()])
    context = [sdk.Context(text="On Mondays.")]
    harness = ours.Agent(
        "shop", tools=[look], strategy="plan_execute", planner=planner, planner_context=context
    )
    ours.AgentRuntime().run(harness, "Go.")
    return {
        "json": [plan.to_dict(), sdk.Plan([sdk.Step("c", [generated], parallel=True)]).to_dict()],
        "plain": pacc.run(plan, tools=[look, pacc.tool(name="mail")(lambda text: mail(text))]).output,
        "guarded": ending(guardrails=[sdk.RegexGuardrail("tea", position=sdk.Position.INPUT)]),
        "denied": ending(approval_required=True),
        "planner_saw": [text in model.requests[0].messages[1]["content"] for text in ("On Mondays.", "tea")],
        "sent": sent,
    }


def differences():
    for name in ours.__all__:
        own, other = getattr(ours, name), getattr(theirs, name)
        if name in ("Strategy", "OnFail", "Position", "Status", "FinishReason"):
            yield from (f"{name}.{each.name}" for each in other if own[each.name] != each.value)
        elif name not in ("ConfigurationError", "AgentRuntime"):
            taken = inspect.signature(own).parameters
            for parameter in inspect.signature(other).parameters.values():
                if not is_taken(name, parameter, taken.get(parameter.name)):
                    yield f"{name}({parameter.name})"


def is_taken(owner, parameter, own):
    if own is not None:
        return (
            not isinstance(parameter.default, int | str)
            or owner == "AgentResult"
            or own.default == parameter.default
        )
    try:
        # These two take the rest as `**options`, and raise a TypeError for one that they do not know.
        {"Agent": ours.Agent, "tool": ours.tool}[owner](name="a", **{parameter.name: parameter.default})
    except (KeyError, TypeError):
        return False
    return True


print(json.dumps({"ours": outcomes(ours), "theirs": outcomes(theirs), "differences": list(differences())}))
