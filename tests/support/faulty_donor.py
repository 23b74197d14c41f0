"""`potluck serve` with a fault: python -m tests.support.faulty_donor FAULT serve ...

stall   waits 200 ms before 5% of its answers
clock   believes that it is ten years later
walled  is told, as Windows would tell it, that its firewall blocks it
"""

import random
import sys
import time

from app.cli.main import main
from app.host.firewall import Firewall
from app.swarm.donor.scheduler import Scheduler

if __name__ == "__main__":
    fault, honest, now, chance = sys.argv.pop(1), Scheduler.run, time.time, random.Random(0)

    def stalling(*call):
        if chance.random() < 0.05:
            time.sleep(0.2)
        return honest(*call)

    if fault == "stall":
        Scheduler.run, Scheduler.answer_directly = stalling, lambda *arguments: None
    elif fault == "walled":
        Firewall.state = lambda self: "blocked"
    else:
        time.time = lambda: now() + 3.2e8
        time.time_ns = lambda: int(time.time() * 1e9)
    main()
