"""Measures pacc and its peers, and prints a report in Markdown.

The exit status is 1 if a result is wrong. A missed target is only reported, since timings depend on the machine.
"""

import argparse
import os
import sys

from speed import comparing, scaling
from speed.processes import PEERS_PYTHON, MeasurementError
from speed.report import render

_ROWS = {
    "records": comparing.records,
    "repeat": comparing.repeat,
    "start-up": comparing.start_up,
    "memory": comparing.in_memory,
    "durable": comparing.durable,
    "journal": scaling.journal,
    "skew": comparing.skew,
    "compile": comparing.build,
    "sync": comparing.sync_tools,
    "growth": scaling.growth,
    "size": scaling.size,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="speed", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(_ROWS)}. Default: all of them.")
    parser.add_argument("--quick", action="store_true", help="Only check, at tiny sizes, that it all runs.")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in _ROWS]:
        parser.error(f"There is no row `{unknown[0]}`. The rows are {', '.join(_ROWS)}.")
    if not PEERS_PYTHON.exists():
        parser.error("The peers are not installed. `make bench` installs them.")
    load, sections = os.getloadavg()[0], []
    for name in arguments.rows or _ROWS:
        print(f"Measuring {name}", file=sys.stderr)
        try:
            sections.append(_ROWS[name](arguments.quick))
        except MeasurementError as error:
            sys.exit(str(error))
    print(render(sections, (load, os.getloadavg()[0]), quick=arguments.quick))


if __name__ == "__main__":
    main()
