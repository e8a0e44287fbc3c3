"""Reading `.plan` text in tests, and a plan that uses all of its syntax."""

from pacc.diagnostics import PlanError, Report
from pacc.syntax.text.reader import read_plan_syntax
from pacc_runtime.text.places import Source

EVERY_FORM = '''\
plan `order-desk` "Uses every form."

input amounts: [integer](minItems: 1) "In cents."
input rule: {kind: "flat" | "share", limit?: number | null "Upper end."} = {kind: "flat"}
input extra: schema {oneOf: [{const: -1}, true]}

require amounts.length > 0 else t"No orders for {{ rule.kind }}."

step rows "Looks each up." after none = for amount in amounts max 50 concurrency 4 {
  step found = try `shop.find`(value: amount, "x-late": amount < 0)
  if found.ok && !(found.value in {a: 1, [rule.kind]: 2}) {
    step = note(...found.value)
  } else if typeof found === "object" {} else {
    step plain = found.ok ? - -1 : /a+[/]/i.test(found?.error?.[0] ?? "")
  }
}

step grown after rows, rule = repeat 5 {
  step n = square(x: (previous?.n ?? 2) ** 2)
} until n > 100

step pair = parallel [
  save(path: "a.md") generate "Write." context {rows} max_tokens 90,
  generate """Two
lines.""" as [string] model "small" temperature 0.5,
]
do {
  step sums = Object.entries(rule).map(([key, value]) => ({key, ...value}))
}
step answer = task "Answer it." using lookup, `shop.find`
step reply = try wait t"reply-{{ rule.kind }}" as {text: string} within "3d"
sleep "1h"
step booked = save(path: "b.md") undo note(text: booked)

validate echo(value: {$ref: "data"}) expect $.passed
on_success note(text: "done")
on_failure note()
output {rows, first: rows[0].plain, more: [...amounts, 1]}
'''


def read(text):
    """The JSON form and its places. Anything reported is raised."""
    source = Source(text)
    report = Report(source)
    located = read_plan_syntax(source, report)
    report.raise_errors()
    return located


def wire(text):
    return read(text)[0]


def errors(text):
    try:
        read(text)
    except PlanError as error:
        return list(error.diagnostics)
    return []
