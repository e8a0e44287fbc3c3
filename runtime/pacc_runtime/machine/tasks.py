"""The conversation of a task step, in which a model calls tools until it has an answer."""

from pacc_runtime.errors import EvaluationError
from pacc_runtime.machine.generation import CUT_OFF
from pacc_runtime.suggest import listed
from pacc_runtime.text.lenient import ReadError, read_json
from pacc_runtime.values import Json, as_text, shorten

# A real tool's name is never empty.
REFUSED = ""

_SHOWN_LENGTH = 20_000
_BRIEFING = (
    "You carry out one task. Call the tools that you are given, if they help. "
    "When the task is done, reply with its result alone, as text."
)


def messages(task: Json, previous: Json) -> list[Json]:
    """The conversation so far. `task` has `description`, `goal` and the `values` of earlier steps."""
    if previous is not None:
        return list(previous)
    parts = [f"The overall goal: {task['goal']}"] if task["goal"] else []
    parts += [f"The result of step `{name}`:\n{_shown(value)}" for name, value in task["values"].items()]
    parts.append(f"Your task: {task['description']}")
    return [{"role": "system", "content": _BRIEFING}, {"role": "user", "content": "\n\n".join(parts)}]


def read_turn(
    reply: Json, tools: list[str], max_calls: int, so_far: list[Json], untrusted: list[str]
) -> Json:
    """`done`, `text`, `calls`, and whether the model had been `exposed` to one of the `untrusted` tools' results.

    A call has `tool` and `arguments`, or is REFUSED and has an `error`.
    """
    from pacc_runtime.text.replies import reply_text

    if reply["cut_off"]:
        raise EvaluationError(CUT_OFF, "generate-failed")
    if reply["tool_calls"]:
        earlier = (call["function"]["name"] for message in so_far for call in message.get("tool_calls", ()))
        calls = [_read_call(call, tools) for call in reply["tool_calls"][:max_calls]]
        return {
            "done": False,
            "text": None,
            "calls": calls,
            "exposed": any(name in untrusted for name in earlier),
        }
    try:
        text = reply_text(reply["text"])
    except ReadError as error:
        raise EvaluationError(str(error), "generate-failed") from None
    if not text.strip():
        raise EvaluationError("The model gave neither an answer nor a tool call.", "generate-failed")
    return {"done": True, "text": text, "calls": []}


def next_messages(so_far: list[Json], reply: Json, results: list[Json]) -> list[Json]:
    """The conversation with a turn's calls and their results. Calls past the cap have no result."""
    requested = [
        {
            "id": call["id"],
            "type": "function",
            "function": {"name": call["name"], "arguments": call["arguments"]},
        }
        for call in reply["tool_calls"]
    ]
    answers = [_shown(result["value"]) if result["ok"] else f"Error: {result['error']}" for result in results]
    answers += [f"Error: not run, as a turn may make {len(results)} calls."] * (len(requested) - len(results))
    return [
        *so_far,
        {"role": "assistant", "content": reply["text"] or None, "tool_calls": requested},
        *(
            {"role": "tool", "tool_call_id": call["id"], "content": answer}
            for call, answer in zip(requested, answers, strict=True)
        ),
    ]


def _read_call(call: Json, tools: list[str]) -> Json:
    if call["name"] not in tools:
        allowed = f"You may call {listed(tools)}." if tools else "This task has no tools."
        return {"tool": REFUSED, "error": f"`{shorten(call['name'])}` was not run. {allowed}"}
    try:
        return {"tool": call["name"], "arguments": read_json(call["arguments"].strip() or "{}")}
    except ReadError as error:
        return {"tool": REFUSED, "error": f"The arguments are not JSON. {error}"}


def _shown(value: Json) -> str:
    text = as_text(value)
    if len(text) <= _SHOWN_LENGTH:
        return text
    return f"{text[:_SHOWN_LENGTH]}\n[{len(text) - _SHOWN_LENGTH} more characters are not shown]"
