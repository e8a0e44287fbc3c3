"""Small JSON plans, valid and invalid, that the decoder and the published schema must both judge alike."""

CALL = {"tool": "t"}
STEP = {"operations": [CALL]}


def with_step(**members):
    return {"steps": [{key.rstrip("_"): value for key, value in members.items()}]}


def with_operation(**members):
    return with_step(operations=[members])


def with_generate(**members):
    return with_operation(generate={"instructions": "Go.", **members})


EVERY_FORM = {
    "name": "all",
    "description": "Every form.",
    "inputs": {"xs": {"type": "array"}},
    "steps": [
        {"id": "a", "depends_on": [], "try": True, "parallel": True, "operations": [
            {"tool": "t", "args": {"x": [{"$ref": "xs"}, {"$literal": {"$ref": 1.5}}]}},
            {"generate": {"instructions": {"$template": "{{ xs }}"}, "context": 1, "schema": {},
                          "model": "m", "temperature": 0.5, "max_tokens": 9}},
            {"tool": "t", "generate": {"instructions": "Go.", "output_schema": '{"x": 1}'}},
        ]},
        {"value": {"$expr": "1 + 1"}},
        {"require": "true", "message": "No."},
        {"if": "a.ok", "then": [STEP], "else": []},
        {"for": "x", "in": {"$ref": "xs"}, "max": 5, "concurrency": 2, "steps": [STEP]},
        {"repeat": 3, "until": "true", "steps": [STEP]},
        {"steps": [STEP]},
        {"description": "Do it.", "tools": ["t"]},
        {"wait": "reply", "as": {}, "within": "3d"},
        {"sleep": "1h"},
        {"operations": [{"tool": "t"}], "undo": {"tool": "t", "args": {}}},
    ],
    "validation": [{"tool": "t", "args": {}, "success_condition": "$.ok"}],
    "on_success": [CALL],
    "on_failure": [CALL],
    "output": {"a": {"$ref": "a"}},
}  # fmt: skip

VALID = [
    EVERY_FORM,
    [STEP],
    {"plan": {"steps": [STEP]}, "reasoning": "."},
    {"plan": [STEP]},
    {"plan": "First this.", "steps": [STEP]},
    {"$schema": "plan.schema.json", "format": 1, "x-owner": 1, "goal": ".", "version": 2, "steps": [STEP]},
    {"steps": [STEP], "validation": None, "inputs": None, "name": None, "output": None, "other": None},
    {"steps": [STEP], "inputs": {"anything": True}},
    with_step(**STEP, id=1, dependencies=[0, "a"], name="First", thought="."),
    with_step(**STEP, value=None, if_=None, tools=None, depends_on=None),
    with_step(value=None),
    with_step(value=1, parallel=False),
    with_step(require=False),
    with_step(if_={"$ref": "a"}, then=[]),
    with_step(repeat=2.0, until={"$expr": "a"}, steps=[]),
    with_step(description="Think."),
    with_step(description="Look.", tools_needed=["t"]),
    with_operation(tool="t", args={"$ref": "a"}, description="."),
    with_operation(tool="t", args={"$literal": {"$ref": None}}),
    with_generate(schema=True, output_schema={"a": 1}, context=None),
]

# Each has one fault, and its message holds the given words.
INVALID = [
    ({}, "needs `steps`"),
    ([], "at least one step"),
    ({"steps": []}, "at least one step"),
    ({"steps": {"a": STEP}}, "`steps` must be a list, but is an object"),
    (STEP, "one step, not a plan"),
    ({"steps": ["a"]}, "A step must be an object"),
    ({"steps": [STEP], "format": 2}, "reads format 1"),
    ({"steps": [STEP], "validations": []}, "Did you mean `validation`?"),
    ({"plan": {"steps": [STEP]}, "output": 1}, "no key `output`"),
    ({"steps": [STEP], "inputs": ["a"]}, "`inputs` must be an object"),
    ({"steps": [STEP], "inputs": {"a": "string"}}, "must be a JSON Schema"),
    ({"steps": [STEP], "inputs": {"": {}}}, "must not be empty"),
    ({"steps": [STEP], "validation": [{}]}, "needs `tool`"),
    ({"steps": [STEP], "validation": CALL}, "must be a list"),
    ({"steps": [STEP], "on_failure": [{"tool": "t", "generate": {}}]}, "no key `generate`"),
    (with_step(**STEP, dependson=["a"]), "Did you mean `depends_on`?"),
    (with_step(**STEP, when=False), "no key `when`"),
    (with_step(**STEP, retries=3), "no key `retries`"),
    (with_step(**STEP, depends_on="a"), "must be a list"),
    (with_step(**STEP, depends_on=[True]), "must list names"),
    (with_step(**STEP, id=1.5), "`id` must be a name"),
    (with_step(**STEP, try_="yes"), "`true` or `false`"),
    (with_step(**STEP, value=1), "has `operations`, `value`"),
    (with_step(**STEP, if_="a"), "under `then`"),
    (with_step(**STEP, max=3), "`max` belongs in a step with `for`"),
    (with_step(id="a"), "does nothing"),
    (with_step(sleep="1h", within="1h"), "`within` belongs in a step with `wait`"),
    (with_step(wait="a", timeout="1h"), "Did you mean `within`?"),
    (with_step(wait="a", sleep="1h"), "has `wait`, `sleep`"),
    (with_step(wait="a", as_="string"), "must be a JSON Schema"),
    (with_step(**STEP, undo="t"), "`undo` must be a call"),
    (with_step(**STEP, undo={"args": {}}), "needs `tool`"),
    (with_step(**STEP, compensate=CALL), "Did you mean `undo`?"),
    (with_operation(tool="t", undo=CALL), "Put it on the step"),
    (with_step(tool="t"), "inside `operations`"),
    (with_step(description="Go.", operation=[CALL]), "Did you mean `operations`?"),
    (with_step(tools=["t"]), "needs `description`"),
    (with_step(operations=[]), "is empty"),
    (with_step(operations=["t"]), "must list objects"),
    (with_step(if_="a"), "needs `then`"),
    (with_step(if_=1, then=[]), "must be a condition"),
    (with_step(require={"$template": "a"}), "must be a condition"),
    (with_step(for_="x", steps=[]), "needs `in`"),
    (with_step(for_="x", in_=[], steps=[], parallel=True), "`parallel` belongs"),
    (with_step(for_="x", in_=[], steps=[], max=0), "at least 1"),
    (with_step(for_="x", in_=[], steps=[], concurrency=True), "whole number"),
    (with_step(repeat=3, steps=[]), "needs `until`"),
    (with_step(repeat=1.5, until="a", steps=[]), "whole number"),
    (with_step(repeat=10**6 + 1, until="a", steps=[]), "at most 1,000,000"),
    (with_step(until="a", steps=[]), "`until` belongs"),
    (with_step(value=[{"$expr": 1}]), "`$expr` must be a string"),
    (with_step(value={"a": {"$ref": ""}}), "`$ref` must be a name"),
    (with_operation(), "needs `tool` or `generate`"),
    (with_operation(tool=""), "must not be empty"),
    (with_operation(tool="t", arguments={}), "Did you mean `args`?"),
    (with_operation(tool="t", args=[1]), "`args` must be an object"),
    (with_operation(tool="t", args={"$template": "a"}), "must give an object"),
    (with_operation(args={"a": 1}, generate={"instructions": "Go."}), "with `args` needs `tool`"),
    (with_operation(generate="Go."), "`generate` must be an object"),
    (with_operation(generate={}), "needs `instructions`"),
    (with_generate(schema="string"), "must be a JSON Schema"),
    (with_generate(temperature=-1), "at least 0"),
    (with_generate(max_tokens="nine"), "whole number"),
    (with_generate(output_schema=1), "example object"),
]
