"""The TextMate grammar in VS Code's own engine, and the command that the extension starts."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from pacc.expressions.lalr import GRAMMAR, Parse

ROOT = Path(__file__).parents[2]
EXTENSION = ROOT / "grammar/editors/vscode"
SCRIPTS = Path(__file__).with_name("editors")

EVERY_KEYWORD = '''plan triage "Sorts."
input limit: {
  max?: integer(minimum: 1) "Most."
} = {max: 1}
step rows after none = try parallel [fetch(for: 1, model: "x"), `a.b`()]
step output = sequence [fetch(context: rows.input, step: typeof rows)]
for row in rows max 5 concurrency 2 {
  if (row.n / 2 > 1 / 4) { require /#"/.test(row.if) else "No." } else { do { } }
}
repeat 3 { task "Look." using fetch } until true collect 1
step text = generate t"""Hi {{ rows[0].name }}
# {% if limit %}"{% endif %}""" as [string] context rows model "m"
  temperature 0.2 max_tokens 5 output_schema {a: null}
step body = (function () {
  const seen = new Set()
  let counts = {a: 1}
  var last = 0
  function same(n) { return n }
  for (const row of rows) {
    if (row.a) { continue } else { break }
  }
  delete counts.a
  return same(last)
})()
step wait = wait "reply" as {text: string} within `${limit}`
sleep t"{{ limit }}h"
step undo = sleep(wait: wait) undo undo(within: undo)
validate fetch() expect $.ok # step
on_success fetch()
on_failure fetch()
output text
continue text
'''
SCOPES = [
    ("step rows = 1", "rows", "entity.name.variable"),
    ("step a = `x.y`(n: 1)", "`x.y`", "entity.name.function"),
    ("step a = f(model: 1)", "model", "variable.parameter"),
    ("step a = 1.5e3", "1.5e3", "constant.numeric"),
    ("step a = null", "null", "constant.language"),
    ("input a: [string] = []", "string", "support.type"),
    ('step a = "# x" # note', "# note", "comment.line.number-sign"),
    ('step a = t"Hi {{ name }}"', "name", "variable.other"),
    ('step a = "Hi {{ name }}"', "Hi {{ name }}", "string.quoted"),
    ('step a = "C:\\data"', "\\d", "invalid.illegal.escape"),
    ('step a = b.split(/["#]/)', '/["#]/', "string.regexp"),
    ('step a = t"open {{ x\noutput a', "output", "keyword.other"),
]


def node(script, *arguments, stdin=""):
    environment = os.environ | {"NODE_PATH": str(ROOT / ".cache/textmate/node_modules")}
    command = ["node", SCRIPTS / script, *arguments]
    done = subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def highlight(*texts):
    return node("highlight.js", EXTENSION / "plan.tmLanguage.json", stdin=json.dumps(texts))


def test_keywords_are_exactly_those_that_the_parser_reads():
    parse = Parse("plan", EVERY_KEYWORD)
    assert parse.run() is not None
    keywords = [str(token) for token in parse.tokens if token.kind != "NAME" and token.isidentifier()]
    patterns = re.findall(
        r"^[A-Z]+(?:\.\d)?: /(\(?[a-z].*?)(?:\\b|\(\?[=!])", GRAMMAR.read_text(), re.MULTILINE
    )
    for pattern in patterns:
        prefix, _, endings = pattern.rstrip(")").rpartition("(")
        assert {prefix + ending for ending in endings.split("|")} <= set(keywords)

    (tokens,) = highlight(EVERY_KEYWORD)
    scopes = ("keyword.control.pacc", "keyword.control.flow.pacc", "keyword.other.pacc", "storage.type.pacc")
    assert [text for text, scope in tokens if scope in scopes] == keywords


def test_scopes():
    for (text, part, scope), tokens in zip(SCOPES, highlight(*(text for text, _, _ in SCOPES)), strict=True):
        assert [part, f"{scope}.pacc"] in tokens, text


@pytest.mark.parametrize(
    ("is_trusted", "level", "command"),
    [
        (True, "globalValue", ["/bin/mine", "lsp", "--trust=/a", "--tools=/b.py"]),
        (False, "globalValue", ["/bin/mine", "lsp"]),
        (True, "workspaceValue", ["pacc", "lsp"]),
    ],
)
def test_tools_need_a_trusted_workspace_and_the_users_own_setting(is_trusted, level, command):
    declared = json.loads((EXTENSION / "package.json").read_text())["contributes"]["configuration"][
        "properties"
    ]
    assert {setting["scope"] for setting in declared.values()} == {"machine"}
    values = {"path": "/bin/mine", "trustedFolders": ["/a"], "tools": ["/b.py"]}
    settings = {
        name: {"defaultValue": declared[f"pacc.{name}"]["default"], level: value}
        for name, value in values.items()
    }
    assert (
        node("activate.js", EXTENSION / "extension.js", json.dumps(is_trusted), json.dumps(settings))
        == command
    )
