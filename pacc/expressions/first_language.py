"""The expressions that the first release took. These lists never change.

An agent's run of format 1 compiles its planner's replies again on every replay, and a reply that was rejected then
must be rejected now: otherwise the run would go on from a plan that never ran. See `Report.is_first_language`.
"""

from collections.abc import Container

from pacc.expressions import subset, tree
from pacc.expressions.tree import ExpressionError, Node, Statement


def _names(text: str, prefix: str = "") -> frozenset[str]:
    return frozenset(prefix + name for name in text.split())


_NODES = (
    *(tree.Scalar, tree.Regex, tree.Name, tree.Declared, tree.Member, tree.Index, tree.Invocation),
    *(
        tree.Unary,
        tree.Binary,
        tree.Conditional,
        tree.Arrow,
        tree.Spread,
        tree.ArrayLiteral,
        tree.ObjectLiteral,
    ),
)
_METHODS = _names(
    """at charAt charCodeAt codePointAt concat endsWith entries every exec fill filter find findIndex findLast
    findLastIndex flat flatMap hasOwnProperty includes indexOf join keys lastIndexOf localeCompare map match
    matchAll normalize padEnd padStart pop reduce reduceRight repeat replace replaceAll reverse search shift slice
    some sort split startsWith substr substring test toExponential toFixed toLocaleLowerCase toLocaleUpperCase
    toLowerCase toPrecision toReversed toSorted toSpliced toString toUpperCase trim trimEnd trimStart values with"""
)
_GLOBALS = (
    _names(
        """Array Boolean Infinity NaN Number String decodeURI decodeURIComponent encodeURI encodeURIComponent
        isFinite isNaN parseFloat parseInt undefined"""
    )
    | _names("from isArray of", "Array.")
    | _names("parse stringify", "JSON.")
    | _names(
        """E LN10 LN2 LOG10E LOG2E PI SQRT1_2 SQRT2 abs acos asin atan atan2 cbrt ceil cos cosh exp expm1 floor
        hypot log log10 log1p log2 max min pow round sign sin sinh sqrt tan tanh trunc""",
        "Math.",
    )
    | _names(
        """EPSILON MAX_SAFE_INTEGER MAX_VALUE MIN_SAFE_INTEGER MIN_VALUE NEGATIVE_INFINITY NaN POSITIVE_INFINITY
        isFinite isInteger isNaN isSafeInteger parseFloat parseInt""",
        "Number.",
    )
    | _names("assign entries fromEntries groupBy hasOwn is keys values", "Object.")
    | _names("fromCharCode fromCodePoint", "String.")
)
_LATER_GLOBALS = (subset.FUNCTIONS | subset.CONSTANTS) - _GLOBALS


def refuse_later_forms(
    node: Statement, declared: Container[str], parameters: frozenset[str] = frozenset()
) -> None:
    """Raises ExpressionError for what has been added since. What is refused today as well is left to the rest."""
    if not isinstance(node, _NODES) or not _was_allowed(node, declared, parameters):
        raise ExpressionError(
            "This run began with an earlier version of the language, which lacks this. Write it with list and text "
            "methods, `+`, and arrow functions of one value that change nothing.",
            node.offset,
        )
    if isinstance(node, tree.Arrow):
        parameters |= {name.id for pattern in node.parameters for name in tree.bound_names(pattern)}
    for child in tree.children(node):
        refuse_later_forms(child, declared, parameters)


def _was_allowed(node: Statement, declared: Container[str], parameters: frozenset[str]) -> bool:
    match node:
        case tree.Arrow(patterns):
            return not any(isinstance(each, tree.Spread) or _has_computed_key(each) for each in patterns)
        case tree.Invocation(tree.Arrow()):
            return False
        case tree.Invocation(callee, arguments):
            name = _global_name(callee, declared, parameters)
            if name == "Object.assign" and arguments:
                return isinstance(arguments[0], tree.ObjectLiteral)
            match callee:
                case tree.Member(owner, method) | tree.Index(owner, tree.Scalar(str(method))) if name is None:
                    is_new = isinstance(owner, tree.Invocation | tree.ArrayLiteral)
                    return is_new if method in ("pop", "shift") else method in _METHODS
    return _global_name(node, declared, parameters) not in _LATER_GLOBALS


def _global_name(node: Statement, declared: Container[str], parameters: frozenset[str]) -> str | None:
    match node:
        case tree.Name(id):
            name = id
        case tree.Member(tree.Name(id), key) | tree.Index(tree.Name(id), tree.Scalar(str(key))) if (
            id in subset.NAMESPACES
        ):
            name = f"{id}.{key}"
        case _:
            return None
    return None if id in declared or id in parameters else name


def _has_computed_key(pattern: Node) -> bool:
    objects = (part for part in tree.walk(pattern) if isinstance(part, tree.ObjectLiteral))
    return any(
        isinstance(entry, tree.Property) and not isinstance(entry.key, str)
        for each in objects
        for entry in each.entries
    )
