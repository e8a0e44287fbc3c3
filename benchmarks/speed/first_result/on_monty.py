"""The three-step plan, type-checked and run by Monty. Its worker ends with the pool, and so is counted."""

from pydantic_monty import Monty

CODE = """
a = add_one(x=0)
b = add_one(x=a)
add_one(x=b)
"""
STUBS = "def add_one(x: int) -> int: ..."


def add_one(x: int) -> int:
    return x + 1


with Monty() as pool, pool.checkout(type_check=True, type_check_stubs=STUBS) as session:
    print(session.feed_run(CODE, external_lookup={"add_one": add_one}), flush=True)
