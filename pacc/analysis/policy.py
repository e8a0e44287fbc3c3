"""Rejects a plan that could make more calls than a policy allows, and says what to lower."""

from collections.abc import Mapping

from pacc.analysis.bounds import Count, Factor, PlanSite, bounds_of, sites_of
from pacc.analysis.phrases import counted
from pacc.diagnostics import Diagnostic
from pacc.runnable import Runnable, RunnablePlan, real_tools
from pacc_runtime.ir.nodes import Call, Generate

# For each kind of factor: how a message says it, and the setting that reduces it.
_FACTORS = {
    "max": ("{count:,} items of `{path}`", "the `max` of `{path}`"),
    "items": ("{count:,} items of `{path}`", "the number of items of `{path}`"),
    "rounds": ("{count:,} rounds of `{path}`", "the rounds of `{path}`"),
    "turns": ("{count:,} turns of the task", None),
    "calls": ("{count:,} calls a turn", None),
    "guardrail": ("{count:,} attempts to pass a guardrail", "the guardrail's `retries`"),
    "replies": ("{count:,} attempts at a usable reply", None),
    "retries": ("{count:,} attempts", "the tool's `retries`"),
}


def policy_faults(
    runnable: Runnable, max_calls: Mapping[str, int], max_model_calls: int | None
) -> list[Diagnostic]:
    """A fault for each limit that a run could pass, at the step that can make the most of those calls."""
    if not max_calls and max_model_calls is None:
        return []
    bounds = bounds_of(runnable)
    limits: list[tuple[str | None, Count, int]] = [
        (name, bounds.tools[name].max_calls, limit)
        for name, limit in max_calls.items()
        if name in bounds.tools
    ]
    if max_model_calls is not None:
        limits.append((None, bounds.max_model_calls, max_model_calls))
    passed = [(tool, bound, limit) for tool, bound, limit in limits if bound is None or bound > limit]
    sites = sites_of(runnable) if passed else []
    faults = [_fault(tool, bound, limit, sites) for tool, bound, limit in passed]
    return sorted(faults, key=lambda fault: (fault.line or 0, fault.column or 0))


def _fault(tool: str | None, bound: Count, limit: int, sites: list[PlanSite]) -> Diagnostic:
    """`tool` is None for the limit on model calls."""
    callee = "a model" if tool is None else f"`{tool}`"
    allowed = f"the policy allows {limit:,}" if limit else "the policy allows none"
    if bound is None:
        site = next((site for site in sites if site.most and _agent_calls(site, tool)), None)
        agent = (
            f"`{site.node.tool}` is an agent" if site and isinstance(site.node, Call) else "This is an agent"
        )
        message = (
            f"{agent}, so only the run's budget limits how often it calls {callee}, and {allowed}. "
            "Use plain steps in its place."
        )
    else:
        callers = [site for site in sites if _calls(site, tool)]
        site = max(callers, key=lambda site: site.most, default=None)
        message = f"This plan can call {callee} {counted(bound, 'time')}, and {allowed}. "
        message += _advice(site, bound, limit, len(callers)) if site else "Make fewer such calls."
    if site is None:
        return Diagnostic("policy", message)
    line, column = site.where.place or (None, None)
    return Diagnostic("policy", message, line, column, site.where.step)


def _calls(site: PlanSite, tool: str | None) -> bool:
    if tool is None:
        return isinstance(site.node, Generate)
    return isinstance(site.node, Call) and site.node.tool == tool


def _agent_calls(site: PlanSite, tool: str | None) -> bool:
    inner = site.closed
    return not isinstance(inner, RunnablePlan | None) and (tool is None or tool in real_tools(inner))


def _advice(site: PlanSite, bound: int, limit: int, callers: int) -> str:
    path = site.where.path
    if limit == 0:
        return f"Do without the call in `{path}`" + (", and the others." if callers > 1 else ".")
    factors = [factor for factor in site.where.factors if factor.count > 1]
    if not factors:
        return f"It has {counted(callers, 'such call')}, the first in `{path}`. Make fewer."
    product = " × ".join(
        _FACTORS[factor.kind][0].format(count=factor.count, path=factor.path) for factor in factors
    )
    remedy = _remedy(factors, site.most, limit - (bound - site.most))
    return f"`{path}` can make {site.most:,} of the calls: {product}. {remedy}"


def _remedy(factors: list[Factor], most: int, room: int) -> str:
    """`room` is what the limit leaves for this site, once all others have had their calls."""
    settings = [(factor, setting) for factor in factors if (setting := _FACTORS[factor.kind][1])]
    for factor, setting in sorted(settings, key=lambda pair: -pair[0].count):
        if factor.kind not in ("retries", "guardrail") and (fitting := room * factor.count // most) >= 1:
            return f"Lower {setting.format(path=factor.path)} to {fitting:,}."
    ways = [f"lower {setting.format(path=factor.path)}" for factor, setting in settings]
    if any(factor.kind == "turns" for factor in factors):
        ways.append("write the task as plain steps")
    if room < most // max(factor.count for factor in factors) or not ways:
        ways.append("make fewer such calls")
    sentence = ", or ".join(ways)
    return f"{sentence[0].upper()}{sentence[1:]}."
