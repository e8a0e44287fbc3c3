"""A sequential interpreter of the JSON form, written from the language's description and importing none of pacc.

It runs one step at a time, top to bottom, and spells out the rules of order pair by pair. Told when each call
ended in a real run, it also works out the earliest time at which each could have started.
"""

import json
from dataclasses import dataclass, field, replace

from support.reference_values import Failure, evaluate, evaluate_condition, names_in

# What a caught failure says is not part of the language.
CAUGHT = "caught"
EFFECTS = ["pure", "read", "write"]


@dataclass
class Ending:
    """How a step or a block ended. `errors` holds the path of each failure, and `undos` are in written order."""

    time: int
    value: object = None
    errors: list = field(default_factory=list)
    blocked: bool = False
    undos: list = field(default_factory=list)

    @property
    def status(self):
        return "blocked" if self.blocked else "failed" if self.errors else "completed"


class Reference:
    """`tools` maps a name to (effect, function, arguments' names).

    `write(generate, keys)` is the model: a value, the arguments `keys`, or None for a reply that cannot be used.
    `end_of(path, tool, arguments, start)` is told of each call, and says when it ended. A wait and a sleep count as
    calls of `wait` and `sleep` with no arguments. `events` has the values that have come, by name.
    """

    def __init__(self, tools, write, end_of, events):
        self.tools, self.write, self.end_of = tools, write, end_of
        self.events = {name: list(values) for name, values in events.items()}
        self.completed_calls = []

    def run(self, plan):
        names = {name: schema["default"] for name, schema in plan.get("inputs", {}).items()}
        whole, steps = self.block(plan["steps"], names, None, "", 0)
        names |= {name: ending.value for name, ending in steps.items() if ending.status == "completed"}
        errors, output, time = list(whole.errors), whole.value, whole.time
        if not errors:
            key = "continue" if "continue" in plan else "output"
            try:
                output = evaluate(plan[key], names) if key in plan else output
            except Failure:
                errors.append(key)
            for index, validation in enumerate(plan.get("validation", [])):
                ending = self.validation(validation, names, f"validation[{index}]", whole.time)
                errors, time = errors + ending.errors, max(time, ending.time)
        if errors:
            undone = self.undo(whole.undos, time)
            errors, time = errors + undone.errors, undone.time
            errors += self.on_failure(plan, names, set(steps) - set(names), errors, time)
        else:
            errors += self.on_success(plan, names, time)
        return {
            "status": "failed" if errors else "completed",
            "output": None if errors else output,
            "steps": {name: {"status": end.status, "output": end.value} for name, end in steps.items()},
            "errors": errors,
        }

    def undo(self, undos, time):
        errors = []
        for operation, names, path in reversed(undos):
            calls = len(self.completed_calls)
            ending = self.operation(operation, names, path, time)
            errors, time = errors + ending.errors, ending.time
            if not ending.errors:
                # Neither the undo nor the call that it takes back is left for `on_failure` to see.
                del self.completed_calls[calls:]
                self.completed_calls.remove(path)
        return Ending(time, errors=errors)

    def validation(self, validation, names, path, time):
        ending = self.operation(validation, names, path, time)
        if ending.errors:
            return ending
        result = parsed(ending.value)
        try:
            if "success_condition" in validation:
                passed = evaluate_condition(f"!!({validation['success_condition']})", names | {"$": result})
            else:
                passed = passes_by_default(result)
        except Failure:
            passed = False
        return Ending(ending.time, errors=[] if passed else [path])

    def on_success(self, plan, names, time):
        for index, action in enumerate(plan.get("on_success", [])):
            ending = self.operation(action, names, f"on_success[{index}]", time)
            if ending.errors:
                return ending.errors
            time = ending.time
        return []

    def on_failure(self, plan, names, valueless, errors, time):
        names, more = names | {"failure": {"errors": errors, "calls": self.completed_calls[:]}}, []
        for index, action in enumerate(plan.get("on_failure", [])):
            if not names_in(action.get("args")) & valueless:
                ending = self.operation(action, names, f"on_failure[{index}]", time)
                more, time = more + ending.errors, ending.time
        return more

    def block(self, steps, names, parent, prefix, start):
        """The block's ending, and each step's in written order."""
        ids = [
            step.get("id", f"{parent}_step_{n}" if parent else f"step_{n}") for n, step in enumerate(steps)
        ]
        by_id, names, endings = dict(zip(ids, steps, strict=True)), dict(names), {}
        for name, awaited in self.waits(by_id).items():
            time = max([start, *(endings[other].time for other in awaited)])
            if any(endings[other].status != "completed" for other in awaited):
                endings[name] = Ending(time, blocked=True)
                continue
            endings[name] = self.step(by_id[name], names, name, prefix + name, time)
            if not endings[name].errors:
                names[name] = endings[name].value
        endings = {name: endings[name] for name in ids}
        whole = gathered(list(endings.values()), start)
        return replace(whole, value=whole.value[-1] if whole.value else None), endings

    def waits(self, steps):
        """What each step waits for, with the steps in the order of running."""
        ids, waits = list(steps), {}

        def place(name):
            step = steps[name]
            needed = [other for other in ids if other != name and other in mentioned(step)]
            for other in needed:
                if other not in waits:
                    place(other)
            awaited = needed + [other for other in ids[: ids.index(name)] if is_guard(steps[other])]
            if "depends_on" not in step:
                if self.effect(step) == "write" or "tools" in step:
                    awaited += waits
                elif self.effect(step) == "read":
                    awaited += [other for other in waits if self.effect(steps[other]) == "write"]
            waits[name] = awaited

        for name in ids:
            if name not in waits:
                place(name)
        return waits

    def effect(self, step):
        if step.keys() & {"wait", "sleep", "undo"}:
            return "write"
        tools = [op["tool"] for op in step.get("operations", []) if "tool" in op] + step.get("tools", [])
        effects = [self.tools[tool][0] for tool in tools] + [self.effect(inner) for inner in inside(step)]
        return max(effects, key=EFFECTS.index, default="pure")

    def step(self, step, names, name, path, time):
        try:
            ending = self.form(step, names, name, path, time)
        except Failure:
            ending = Ending(time, errors=[path])
        if step.get("try") and ending.errors:
            return Ending(self.undo(ending.undos, ending.time).time, {"ok": False, "error": CAUGHT})
        if step.get("try"):
            ending.value = {"ok": True, "value": ending.value}
        if "undo" in step and not ending.errors:
            ending.undos = [(step["undo"], names | {name: ending.value}, path)]
        return ending

    def form(self, step, names, name, path, time):
        if "operations" in step:
            return (self.parallel if step.get("parallel") else self.sequence)(step, names, path, time)
        if "value" in step:
            return Ending(time, evaluate(step["value"], names))
        if "wait" in step:
            return self.wait(step, path, time)
        if "sleep" in step:
            return Ending(self.end_of(path, "sleep", None, time))
        if "require" in step:
            if not evaluate_condition(step["require"], names):
                raise Failure
            return Ending(time, True)
        if "if" in step:
            chosen = step.get("then" if evaluate_condition(step["if"], names) else "else", [])
            return self.block(chosen, names, name, f"{path}.", time)[0]
        if "for" in step:
            return self.for_each(step, names, name, path, time)
        if "repeat" in step:
            return self.repeat(step, names, name, path, time)
        if "steps" in step:
            return self.block(step["steps"], names, name, f"{path}.", time)[0]
        return Ending(self.end_of(path, None, None, time), self.write({}, None))

    def wait(self, step, path, time):
        wanted = {"integer": int, "string": str, None: object}[step.get("as", {}).get("type")]
        come = self.events[step["wait"]]
        while True:
            time = self.end_of(path, "wait", None, time)
            if not come:
                return Ending(time, errors=[path])
            if isinstance(value := come.pop(0), wanted):
                return Ending(time, value)

    def sequence(self, step, names, path, time):
        for operation in step["operations"]:
            ending = self.operation(operation, names, path, time)
            if ending.errors:
                break
            time = ending.time
        return ending

    def parallel(self, step, names, path, time):
        return gathered(
            [self.operation(operation, names, path, time) for operation in step["operations"]], time
        )

    def for_each(self, step, names, name, path, time):
        items = evaluate(step["in"], names)
        if not isinstance(items, list) or len(items) > step.get("max", 1000):
            raise Failure
        free_at = [time] * step.get("concurrency", 1 if self.effect(step) == "write" else 8)
        endings = []
        for index, item in enumerate(items):
            free_at.sort()
            ending, _ = self.block(
                step["steps"], names | {step["for"]: item}, name, f"{path}[{index}].", free_at[0]
            )
            endings.append(ending)
            free_at[0] = ending.time
            if ending.errors and len(free_at) == 1:
                break
        return gathered(endings, time)

    def repeat(self, step, names, name, path, time):
        previous, collected, undos = None, [], []
        for index in range(step["repeat"]):
            visible = names | {"previous": previous}
            ending, steps = self.block(step["steps"], visible, name, f"{path}[{index}].", time)
            time, previous = ending.time, {inner: each.value for inner, each in steps.items()}
            ending.undos = undos = undos + ending.undos
            if ending.errors:
                return ending
            try:
                done = evaluate_condition(step["until"], visible | previous)
                collected.append(evaluate(step.get("collect"), visible | previous))
                if done:
                    return replace(ending, value=collected) if "collect" in step else ending
            except Failure:
                break
        return Ending(time, errors=[path], undos=undos)

    def operation(self, operation, names, path, time):
        try:
            arguments = evaluate(operation.get("args", {}), names)
            generate = evaluate(operation.get("generate"), names)
        except Failure:
            return Ending(time, errors=[path])
        tool = operation.get("tool")
        if generate is not None:
            keys = tool and json.loads(generate["output_schema"]) if "output_schema" in generate else None
            keys = tool and [key for key in keys or self.tools[tool][2] if key not in arguments]
            written, time = self.write(generate, keys), self.end_of(path, None, None, time)
            if written is None:
                return Ending(self.end_of(path, None, None, time), errors=[path])
            if tool is None:
                return Ending(time, written)
            arguments = written | arguments
        time = self.end_of(path, tool, arguments, time)
        try:
            value = self.tools[tool][1](**arguments)
        except Exception:
            return Ending(time, errors=[path])
        self.completed_calls.append(path)
        return Ending(time, value)


def gathered(endings, start):
    errors = [error for ending in endings for error in ending.errors]
    time = max([start, *(ending.time for ending in endings)])
    undos = [undo for ending in endings for undo in ending.undos]
    return Ending(time, None if errors else [ending.value for ending in endings], errors, undos=undos)


def inside(step):
    return [inner for key in ("then", "else", "steps") for inner in step.get(key, [])]


def mentioned(step):
    """The names that a step refers to or depends on, at any depth."""
    conditions = [{"$expr": step[key]} for key in ("require", "if", "until") if key in step]
    names = names_in(
        [conditions, *(step.get(key) for key in ("operations", "value", "message", "in", "collect", "undo"))]
    )
    return names.union(step.get("depends_on", []), *map(mentioned, inside(step)))


def is_guard(step):
    return "require" in step or holds_uncaught_require(step)


def holds_uncaught_require(step):
    return not step.get("try") and ("require" in step or any(map(holds_uncaught_require, inside(step))))


def parsed(result):
    try:
        return json.loads(result) if isinstance(result, str) else result
    except ValueError:
        return result


def passes_by_default(result):
    if isinstance(result, dict):
        return result.get("passed") is not False and not result.get("exit_code")
    return result is not None and result is not False and not (isinstance(result, str) and "ERROR" in result)
