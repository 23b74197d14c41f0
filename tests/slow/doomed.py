"""Does one piece of store work, and is killed at its Nth file operation.

python -m tests.slow.doomed    reads lines of JSON, and forks a victim for each
"""

import itertools
import json
import os
import signal
import sys
import traceback
from pathlib import Path

from app.control import commands
from tests.support.nodes import LiveNode

_OPERATIONS = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir"}


def work(home, action, target, peer, operation):
    """Dying on `os.rename` leaves a whole draft, and the timer's kills fall inside writes."""
    counter = itertools.count(1)

    def strike(event, arguments):
        if event in _OPERATIONS and f"{home}/store" in str(arguments[0]) and next(counter) == operation:
            if operation % 2:
                os.kill(os.getpid(), signal.SIGKILL)
            signal.setitimer(signal.ITIMER_REAL, 0.0001)

    sys.addaudithook(strike)
    node = LiveNode(Path(home), peer)
    if action == "add":
        node.add(target)
    elif action == "fetch":
        node.call(commands.Get(target))
    elif action == "remove":
        node.call(commands.Remove(target))
    else:
        node.serve(target, ram=10**9, disk=10**9 if action == "donate" else 150_000)
    node.close()
    return next(counter)


if __name__ == "__main__":
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            try:
                print(work(**json.loads(line)), flush=True)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        print("status", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
