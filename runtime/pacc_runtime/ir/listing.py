"""The IR as a listing for people: a line per node, with the blocks inside it indented."""

from collections.abc import Iterator
from typing import assert_never

from pacc_runtime.ir import nodes
from pacc_runtime.ir.nodes import Block, Ir, Node, blocks_of
from pacc_runtime.ir.operands import NULL, Constant, ListOf, ObjectOf, Operand, Read, Script, Text, path_text
from pacc_runtime.values import dump, preview


def listing(ir: Ir) -> str:
    lines = []
    for title, block in (("main", ir.main), ("on_success", ir.on_success), ("on_failure", ir.on_failure)):
        if block.nodes:
            lines += [f"{title}:", *_block(block, "  ")]
    return "\n".join([*lines, f"output: %{ir.output}"])


def operand_text(operand: Operand) -> str:
    match operand:
        case Constant(value):
            return preview(value, 100)
        case Read(source, path):
            return f"%{source}{path_text(path)}"
        case ListOf(items):
            return f"[{', '.join(map(operand_text, items))}]"
        case ObjectOf(fields):
            return "{" + ", ".join(f"{dump(key)}: {operand_text(item)}" for key, item in fields.items()) + "}"
        case Script():
            return f"js({operand.text})"
        case Text():
            return f"t{preview(operand.template, 100)}"
    assert_never(operand)


def _block(block: Block, indent: str) -> Iterator[str]:
    for node in block.nodes:
        after = f"after {', '.join(f'%{awaited}' for awaited in node.after)}" if node.after else ""
        yield indent + " ".join(filter(None, (f"%{node.id} = {node.kind}", _details(node), after)))
        if isinstance(node, nodes.Switch):
            for key, case in node.cases.items():
                yield from _case(f"case {key}:", case, indent + "  ")
            if node.test == "key":
                yield from _case("default:", node.default, indent + "  ")
        else:
            for inner in blocks_of(node):
                yield from _block(inner, indent + "  ")
    if block.result != NULL:
        yield f"{indent}=> {operand_text(block.result)}"


def _case(title: str, block: Block, indent: str) -> Iterator[str]:
    if block.nodes:
        yield indent + title
        yield from _block(block, indent + "  ")
    else:
        yield f"{indent}{title} => {operand_text(block.result)}"


def _details(node: Node) -> str:
    match node:
        case nodes.Fork():
            needs = f"needs {', '.join(map(operand_text, node.needs))}" if node.needs else ""
            return f"catch {node.catch}" if node.catch else needs
        case nodes.Join():
            return "" if node.mode == "wait" else node.mode
        case nodes.Inline():
            return f"{node.function}({', '.join(map(operand_text, node.operands))})"
        case nodes.Switch():
            return ("" if node.test == "boolean" else f"{node.test} ") + operand_text(node.on)
        case nodes.Terminate():
            return f"{node.code} {operand_text(node.message)}"
        case nodes.Call():
            concern = "" if node.concern == NULL else f" once approved: {operand_text(node.concern)}"
            return f"{node.tool} {operand_text(node.arguments)}{concern}"
        case nodes.Check():
            return f"guardrail {node.guardrail} of {node.tool} on {operand_text(node.subject)}"
        case nodes.Approval():
            return f"a person about {node.tool} {operand_text(node.arguments)}"
        case nodes.Generate():
            model = f" model {node.model}" if node.model else ""
            tools = f" using {', '.join(node.tools)}" if node.tools else ""
            return operand_text(node.messages) + model + tools
        case nodes.ForEach():
            return f"over {operand_text(node.items)} max {node.limit} concurrency {node.concurrency}"
        case nodes.Repeat():
            collect = "" if node.collect is None else f" collect {operand_text(node.collect)}"
            return f"{node.rounds} rounds until {operand_text(node.until)}{collect}"
        case nodes.Wait():
            event = "" if node.event == NULL else f"for {operand_text(node.event)}"
            shape = "" if node.schema is None else f"as {preview(node.schema, 100)}"
            duration = "" if node.duration == NULL else f"until {operand_text(node.duration)} is over"
            return " ".join(filter(None, (event, shape, duration)))
        case nodes.Undo():
            return f"of %{node.of}"
    assert_never(node)
