from pacc import tool


@tool(effect="pure")
async def add_one(x: int) -> int:
    return x + 1
