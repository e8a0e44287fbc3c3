"""One measurement, in a process of its own: `python -m speed.probe ENGINE WORKLOAD SIZE [WAY]`.

It prints the figures of that way, or of every way, as JSON. It runs in the peers' environment too, so it needs
only the standard library.
"""

import importlib
import json
import sys

from speed.clocks import timed
from speed.workloads import is_right

_WARM_UP_SIZE = 2


def check(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"Wrong result: {what}.")


def _measure(engine: str, workload: str, size: str, *chosen: str) -> dict[str, dict[str, float]]:
    ways = importlib.import_module(f"speed.engines.on_{engine}").FORMULATIONS[workload]
    figures = {}
    for way in chosen or ways:
        # So that no engine is charged for imports on first use, or for creating its tables.
        ways[way](int(size) if workload == "build" else _WARM_UP_SIZE)()
        result, figures[way] = timed(ways[way](int(size)))
        check(is_right(workload, int(size), result), f"{workload} on {engine} ({way}) gave {result!r:.200}")
    return figures


if __name__ == "__main__":
    print(json.dumps(_measure(*sys.argv[1:])))
