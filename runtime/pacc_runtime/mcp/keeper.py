"""Runs a server, and ends its process group once the server or its client is gone. POSIX only.

A client that is killed cannot clean up, and a hung server does not notice that its input has closed. This script
stands between them. It passes its streams on untouched, and imports nothing of pacc.
"""

import os
import select
import signal
import sys
import threading

# For the server to leave by itself, and again after SIGTERM.
_GRACE_SECONDS = 0.75


def _watch_client(server_ended: threading.Event) -> None:
    hangup = select.poll()
    hangup.register(0, select.POLLHUP)
    hangup.poll()
    for number in (signal.SIGTERM, signal.SIGKILL):
        if server_ended.wait(_GRACE_SECONDS):
            return
        os.killpg(os.getpid(), number)


def _keep(command: list[str]) -> None:
    try:
        server = os.posix_spawnp(command[0], command, os.environ, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    except OSError as error:
        sys.exit(f"`{command[0]}` cannot be started: {error.strerror}.")
    try:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        server_ended = threading.Event()
        threading.Thread(target=_watch_client, args=(server_ended,), daemon=True).start()
        status = os.waitstatus_to_exitcode(os.waitpid(server, 0)[1])
        server_ended.set()
        ending = f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"
        os.write(2, f"\n(It {ending}.)\n".encode())
    finally:
        # The SDK starts this script as the leader of a new group, so this reaches only what the server left.
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    _keep(sys.argv[1:])
