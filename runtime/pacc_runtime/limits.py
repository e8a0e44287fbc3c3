"""Stated limits, far above real use. Input past one is refused with the code `limit`."""

MAX_SOURCE_BYTES = 32 << 20
MAX_STEPS = 100_000
# Of brackets and blocks in a plan, and of an expression's tree.
MAX_DEPTH = 100
# Of any value at run time. A plan can wrap a result in up to MAX_DEPTH levels of its own.
MAX_VALUE_DEPTH = 250
# Of a value that a plan assembles, in bytes of memory, roughly. Sharing lets a short plan describe a huge one.
MAX_VALUE_SIZE = 256 << 20
# Of a `for`'s `max` and a `repeat`'s rounds.
MAX_ROUNDS = 1_000_000
# Python refuses to print or parse much longer integers, since that takes quadratic time.
MAX_INTEGER_DIGITS = 4_000
MAX_DIAGNOSTICS = 100
