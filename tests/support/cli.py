"""Runs the command line inside the test's process, which is far quicker than starting one."""

import io
import json
from typing import NamedTuple

from pacc.cli.app import invoke
from pacc.cli.output import Console


class Done(NamedTuple):
    status: int
    out: str
    err: str


class Cli:
    """Its `folder` is the current one."""

    def __init__(self, folder, capsys):
        self.folder = folder
        self._capsys = capsys

    def __call__(self, *arguments):
        out = io.StringIO()
        status = invoke([str(argument) for argument in arguments], Console(out))
        captured = self._capsys.readouterr()
        return Done(status, out.getvalue() + captured.out, captured.err)

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").out)

    def write(self, name, content):
        """Save text, bytes or JSON in the folder, and return the name."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return name
