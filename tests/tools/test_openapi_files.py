"""The tools that an OpenAPI file gives: their names and types, and the mistakes that are reported."""

import json
from pathlib import Path

import pytest

import pacc
from pacc.toolsources.loader import load_tools, server_entries
from pacc.toolsources.openapi.yaml_values import read_yaml
from pacc_runtime.errors import UsageError
from pacc_runtime.schemas import schema_faults, schema_problem
from pacc_runtime.tools.spec import signature_text

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(paths, schemas=None, settings=None, **top):
    document = {"openapi": "3.0.3", "servers": [{"url": "https://shop.test"}], "paths": paths}
    Path("api.json").write_text(json.dumps(document | {"components": {"schemas": schemas}} | top))
    Path("pacc.toml").write_text(f'[openapi.shop]\nfile = "api.json"\n{settings}')
    return load_tools(["api.json" if settings is None else "pacc.toml"])


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def record(*required, **fields):
    return {"type": "object", "properties": fields, "required": list(required)}


def operation(takes=None, gives=None, **own):
    if takes:
        own["requestBody"] = {"required": True, "content": {"application/json": {"schema": takes}}}
    if gives:
        own["responses"] = {"200": {"content": {"application/json": {"schema": gives}}}}
    return {"operationId": "op", **own}


def spec_of(schemas=None, path="/x", **parts):
    return load({path: {"post": operation(**parts)}}, schemas).specs["op"]


def test_effects_come_from_methods_and_results_are_untrusted():
    methods = ("get", "head", "options", "post", "put", "patch", "delete", "trace")
    specs = load({"/x": {method: {} for method in methods}}).specs
    assert [spec.effect for spec in specs.values()] == ["read"] * 3 + ["write"] * 4
    assert {(spec.untrusted, spec.idempotent) for spec in specs.values()} == {(True, False)}
    assert load({"/x": {"get": {}}}, settings="untrusted = false").specs["get_x"].untrusted is False


def test_names_do_not_depend_on_order():
    ids = {
        "/a": "repos/list-all",
        "/b": "same",
        "/c": "same",
        "/d/{id}": None,
        "/e": "try",
        "/f-g": "",
        "/f/g": "",
    }
    paths = [(path, {"get": {"operationId": name, "summary": path}}) for path, name in ids.items()]
    forward, backward = (
        {spec.description: name for name, spec in load(dict(each)).specs.items()}
        for each in (paths, paths[::-1])
    )
    assert forward == backward
    *plain, one, other = forward.values()
    assert plain == ["repos_list_all", "same_get_b", "same_get_c", "get_d_by_id", "try_"]
    assert one != other and one.startswith("get_f_g_")


SHOP = {
    "/orders": {"get": {"operationId": "orders/list", "tags": ["sales"]}, "post": {"tags": ["sales"]}},
    "/users": {"get": {}},
}


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ('allow = ["orders/list", "get_users"]', ["orders_list", "get_users"]),
        ('allow = ["GET *"]\ndeny = ["*_users"]\nprefix = "s_"', ["s_orders_list"]),
        ('deny = ["tag:sales"]', ["get_users"]),
        ("allow = []", []),
        (
            'allow = ["get_users"]\n[openapi.b]\nfile = "api.json"\nallow = ["POST *"]',
            ["get_users", "post_orders"],
        ),
    ],
)
def test_a_subset(settings, names):
    assert list(load(SHOP, settings=settings).specs) == names


def test_a_file_is_protected_and_is_not_taken_for_mcp_servers():
    catalogue = load(SHOP)
    assert (catalogue.files, catalogue.sources) == (
        (Path("api.json").absolute(),),
        (str(Path("api.json").absolute()),),
    )
    assert server_entries(["api.json"]) == []


@pytest.mark.parametrize(
    ("settings", "top", "message"),
    [
        ('deny = ["get_user"]', {}, "matches no operation. Did you mean `get_users`"),
        ('baseurl = "x"', {}, "Did you mean `base_url`"),
        ('headers = {A = "${PACC_TEST_UNSET}"}', {}, r"`\[openapi.shop\]` needs the environment variable"),
        ('variables = {region = "eu"}', {}, "no variable `region`"),
        ('[openapi.b]\nfile = "api.json"\ntimeout = 5', {}, "Two different tools .* `prefix`"),
        ('[openapi.b]\nfile = "https://shop.test/api.json"', {}, "nothing is fetched"),
        ('headers = {A = "b"}', {"servers": [{"url": "http://shop.test"}]}, "not encrypted"),
        (None, {"servers": [{"url": "/v1"}]}, "base_url"),
        (None, {"servers": [{"url": "https://{tenant}.shop.test"}]}, "`tenant` of its server has no default"),
        (None, {"servers": [{"url": "https://*.test"}]}, "not a host's name"),
        (None, {"servers": [{"url": "http://10.1.2.3"}]}, "not a public address"),
        (None, {"openapi": "3.10.0"}, "only 3.0 and 3.1"),
    ],
)
def test_mistakes(settings, top, message):
    with pytest.raises(UsageError, match=message):
        load(SHOP, settings=settings, **top)


def test_server_variables():
    variables = {"region": {"default": "us", "enum": ["us", "eu"]}, "port": {"default": 8443}}
    servers = [{"url": "https://{region}.shop.test:{port}/v1", "variables": variables}]
    catalogue = load(SHOP, settings='variables = {region = "eu"}', servers=servers)
    assert catalogue.tools["get_users"].function.base_url == "https://eu.shop.test:8443/v1"
    with pytest.raises(UsageError, match="must be one of `us`"):
        load(SHOP, settings='variables = {region = "mars"}', servers=servers)


def test_what_cannot_be_used_is_left_out_with_a_warning(caplog):
    paths = {
        "/a": {"get": operation(gives={"$ref": "https://shop.test/order.json"})},
        "/b": {"get": {"servers": [{"url": "https://other.test"}]}},
        "/c": {"get": {"parameters": [{"$ref": "common.yaml#/id"}]}},
        "/d": {"get": {"servers": [{"url": "/v2"}]}},
    }
    catalogue = load(paths)
    assert {name: spec.output_schema for name, spec in catalogue.specs.items()} == {"op": {}, "get_d": {}}
    assert catalogue.tools["get_d"].function.base_url == "https://shop.test/v2"
    for words in ("order.json", "`get_b` is left out. It has another server", "`get_c` is left out"):
        assert words in caplog.text
    with pytest.raises(UsageError, match="`allow` names `get_c`, which cannot be used"):
        load(paths, settings='allow = ["op", "get_c"]')


def test_parameters_are_merged_and_credentials_are_not_arguments():
    headers = ("Authorization", "X-Key", "X-Org", "Host", "Idempotency-Key", "If-Match")
    item = {
        "parameters": [{"name": "id", "in": "path", "schema": TEXT}, {"$ref": "#/components/parameters/id"}],
        "put": operation(
            parameters=[
                {"name": "id", "in": "path", "schema": NUMBER},
                *({"name": name, "in": "header", "required": True, "schema": TEXT} for name in headers),
            ],
            responses={"204": {}},
        ),
    }
    components = {
        "parameters": {"id": {"name": "id", "in": "query", "schema": TEXT}},
        "securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "x-key"}},
    }
    spec = load({"/x/{id}": item}, settings='headers = {x-org = "7"}', components=components).specs["op"]
    assert signature_text(spec) == "op(id: integer, id_query?: string, If_Match: string) -> null"


def test_fields_travel_in_their_own_direction():
    fields = record(id=ref("Id"), pin=TEXT | {"writeOnly": True}, note=TEXT | {"nullable": True})
    schemas = {"Id": NUMBER | {"readOnly": True}, "Base": fields}
    schemas["User"] = {"allOf": [ref("Base"), {"required": ["id", "pin"]}]}
    spec = spec_of(schemas, takes=ref("User"), gives=ref("User"))
    assert signature_text(spec).startswith("op(pin: string, note?: string | null)")
    assert schema_faults(spec.output_schema, {"id": 1, "note": None}) == []
    assert "pin" not in json.dumps(spec.output_schema)
    assert (
        schema_faults(spec_of(schemas, takes={"items": ref("User")}).input_schema, {"body": [{"pin": "1"}]})
        == []
    )


@pytest.mark.parametrize(
    "takes",
    [
        record(id=TEXT),
        record(a=TEXT) | {"additionalProperties": True},
        {"oneOf": [record(a=TEXT), record(b=TEXT)]},
    ],
)
def test_a_body_stays_whole_where_its_fields_cannot_be_arguments(takes):
    schema = spec_of(path="/x/{id}", takes=takes).input_schema
    assert list(schema["properties"]) == schema["required"] == ["id", "body"]
    assert schema_faults(schema, {"id": 1, "body": {}}) == []


def test_an_optional_body_is_given_whole_or_not_at_all():
    content = {"application/json": {"schema": record("a", a=TEXT, b=TEXT)}}
    schema = spec_of(requestBody={"content": content}).input_schema
    assert [bool(schema_faults(schema, each)) for each in ({}, {"a": ""}, {"b": ""})] == [False, False, True]


def test_a_result_is_that_of_any_success():
    def result(responses):
        return signature_text(spec_of(responses=responses)).partition(" -> ")[2]

    number = {"content": {"application/json": {"schema": NUMBER}}}
    assert result({"200": number, "202": {}, "404": {"content": {"text/plain": {}}}}) == "integer | null"
    assert result({"2XX": {"content": {"text/csv": {}}}, "default": number}) == "string"
    assert result({"default": number}) == "integer"
    assert result({"200": {}}) == result({"200": {"$ref": "other.json"}, "201": number}) == "any"


def test_an_object_that_lists_no_fields_takes_any():
    spec_of(takes=record(labels=record()), gives=record())
    assert not pacc.compile("step a = op(labels: {x: 1})\noutput a.x", tools=["api.json"]).warnings


def test_two_loads_give_the_same_tools():
    assert load(SHOP).tools["get_users"].function == load(SHOP).tools["get_users"].function


def test_recursive_types_are_checked():
    node = record(name=TEXT | {"pattern": "(?!x)"}, parent=ref("Node") | {"nullable": True})
    spec_of({"Node": node}, takes=ref("Node"), gives=ref("Node"))
    pacc.compile('step a = op(name: "x", parent: {parent: null})\noutput a.parent?.name', tools=["api.json"])
    for plan, word in (("step a = op(parent: {name: 1})", "string"), ("step a = op()\noutput a.nme", "name")):
        with pytest.raises(pacc.PlanError, match=word):
            pacc.compile(plan, tools=["api.json"])


def test_subtypes_that_include_their_base_keep_their_types():
    schemas = {
        "Pet": record("kind", kind=TEXT) | {"oneOf": [ref("Cat")], "discriminator": {"propertyName": "kind"}},
        "Cat": {"allOf": [ref("Pet"), record(lives=NUMBER)]},
    }
    schema = spec_of(schemas, gives=ref("Pet")).output_schema
    assert [bool(schema_faults(schema, {"kind": "cat", "lives": each})) for each in (9, "9")] == [False, True]


def test_a_loop_of_references_costs_only_its_own_type():
    spec = spec_of(
        {"A": ref("B"), "B": ref("A"), "C": ref("C")}, takes=record(a=ref("A"), n=NUMBER), gives=ref("C")
    )
    assert signature_text(spec) == "op(a?: any, n?: integer) -> any"


def test_a_tool_does_not_hold_a_whole_web_of_schemas():
    schemas = {
        f"S{i}": record(**{f"f{k}": ref(f"S{(i * 7 + k) % 200}") for k in range(8)}) for i in range(200)
    }
    schema = spec_of(schemas, gives=ref("S0")).output_schema
    assert schema_problem(schema) is None and 10 < sum(map(bool, schema["$defs"].values())) < 150
    assert schema_faults(schema, {"f1": {"f2": 3}})


def test_yaml_means_what_json_would():
    text = """
        base: &base {on: yes, 200: 2024-01-02, 1.10: 1:30}
        more: {<<: *base, on: NO}
        plain: [007, 1_000, 1e3, -2, ~, True, "3", !!str 4, .inf, =]
    """
    assert read_yaml(text) == {
        "base": {"on": "yes", "200": "2024-01-02", "1.10": "1:30"},
        "more": {"on": "NO", "200": "2024-01-02", "1.10": "1:30"},
        "plain": ["007", "1_000", 1000.0, -2, None, True, "3", "4", ".inf", "="],
    }


def test_a_yaml_file():
    text = """
        openapi: 3.1
        servers: [{url: "https://shop.test"}]
        paths:
          /lamp:
            put:
              parameters: [{name: on, in: query, schema: {type: string, enum: [on, off, 1]}}]
              responses:
                200: {content: {application/json: {schema: {type: [integer, "null"]}}}}
    """
    Path("api.yml").write_text(text, encoding="utf-16", newline="\r\n")
    spec = load_tools(["api.yml"]).specs["put_lamp"]
    assert signature_text(spec) == 'put_lamp(on?: "on" | "off" | "1") -> integer | null'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)),
            "aliases stand for",
        ),
        ("a: &a [*a]", "names no value that has ended"),
        ("a: " + "[" * 300 + "]" * 300, "nested more than"),
        ("a: 1\na: 2", "line 2: the key `a` is repeated"),
        ("a: !!python/name:len x", "stands for no JSON value"),
        ("a:\n\tb: 1", "at line 2, column 1.* not with tabs"),
        ("```yaml\na: 1\n```", "code fence"),
        ("a:\xa01\nb: 2", "special space"),
        ("a: 1\n---\nb: 2", "several documents"),
        ("a: \x07", "unacceptable character"),
        ("swagger: '2.0'", "Swagger 2"),
        ("", "no `openapi` key"),
    ],
    ids=range(12),
)
def test_bad_yaml(text, message):
    Path("api.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_tools(["api.yaml"])


def test_a_result_cannot_steer_a_guarded_field():
    paths = {"/x": {"post": operation(takes=record(to=TEXT), gives=record(to=TEXT))}}
    load(paths, settings='[overrides.op]\nguarded = ["to"]')
    with pytest.raises(pacc.PlanError, match="untrusted"):
        pacc.compile('step a = op(to: "me")\nstep b = op(to: a.to)', tools=["pacc.toml"])
