"""Fuzzes the readers of JSON plans and model replies.

    pip install atheris
    python fuzz/read_json.py /tmp/corpus -max_total_time=600 -timeout=10

Any bytes must give a value or located errors. An empty corpus folder is seeded with a few plans.
"""

import json
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["pacc", "pacc_runtime"]):
    from pacc.diagnostics import PlanError
    from pacc.syntax.sources import read_plan
    from pacc_runtime.text.lenient import ReadError, read_json, read_located, read_value
    from pacc_runtime.text.replies import read_reply, reply_text
    from pacc_runtime.values import dump

CALL = {"tool": "t", "args": {"a": {"$ref": "n.x[0]"}, "b": [1.5e3, None, {"$literal": "é\n😀"}]}}
GENERATE = {"instructions": {"$template": "{{ n }}"}, "schema": True, "temperature": 0, "max_tokens": 9}
STEPS = [
    {
        "id": "a",
        "dependencies": [1],
        "try": True,
        "parallel": True,
        "operations": [CALL, {"generate": GENERATE}],
    },
    {"for": "x", "in": {"$expr": "[1]"}, "max": 5, "steps": [{"require": "x", "message": "no"}]},
    {"if": "a", "then": [{"value": None}], "else": [{"description": "Go.", "tools": ["t"]}]},
    {"repeat": 2, "until": True, "steps": [{"steps": []}]},
]
PLAN = {
    "format": 1,
    "inputs": {"n": {}},
    "steps": STEPS,
    "validation": [CALL],
    "on_failure": [CALL],
    "output": 1,
}
SHORT = json.dumps({"steps": [{"operations": [CALL]}]}, indent=1)
SEEDS = [
    json.dumps(PLAN).encode(),
    repr({"plan": PLAN}).encode(),
    SHORT.encode("utf-16"),
    f"<think>{SHORT}</think>\nSee [1]:\n```json\n{SHORT}\n```\nDone.".encode(),
    b"// why\n[{id: 'a', /* b */ value: '''c''', # d\n},]",
    b'Here:\n```plan\ninput n: integer\nstep a = t(x: "```")\n```',
    "{“steps”: [..., NaN, 1e999, '\\ud800']}".encode(),
]


def check_plan(data: bytes) -> None:
    try:
        plan, report = read_plan(data)
    except PlanError as error:
        assert error.diagnostics and all(fault.line for fault in error.diagnostics)
        str(error).encode()
        return
    assert all(fault.line for fault in report.errors)
    if not report.errors:
        again, second_report = read_plan(dump(plan.to_dict()).encode())
        assert (again, second_report.errors) == (plan, [])


def check_document(text: str) -> None:
    """The fast and the lenient reader agree, and the second explains whatever it refuses."""
    reading = read_value(text, 0)
    assert reading.faults or reading.place.offset is not None
    outcomes = []
    for read in (read_json, lambda text: read_located(text)[0]):
        try:
            outcomes.append(dump(read(text)).encode())
        except ReadError as error:
            assert 0 <= error.offset <= len(text)
            outcomes.append(error.message.encode(errors="replace"))
    assert outcomes[0] == outcomes[1]


def check_reply(text: str) -> None:
    for expect, kind in (("object", dict), ("array", list), ("any", object)):
        try:
            value = read_reply(text, expect)
            assert isinstance(value, kind) and text.endswith(reply_text(text))
            dump(value).encode()
        except ReadError as error:
            assert 0 <= error.offset <= len(text)


def check(data: bytes) -> None:
    check_plan(data)
    text = data.decode(errors="surrogateescape")
    check_document(text)
    check_reply(text)


def seed(corpus: Path) -> None:
    corpus.mkdir(parents=True, exist_ok=True)
    if not any(corpus.iterdir()):
        for index, data in enumerate(SEEDS):
            (corpus / f"seed-{index}").write_bytes(data)


if __name__ == "__main__":
    paths = [Path(argument) for argument in sys.argv[1:] if not argument.startswith("-")]
    if paths and not paths[0].is_file():
        seed(paths[0])
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
