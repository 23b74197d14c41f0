"""Imported by the process from which the nodes are forked, so that a restart costs little CPU."""

import app.chat.service
import app.swarm.donor.request_server  # noqa: F401
import tests.soak.machine  # noqa: F401
from app.engine.bench import weight_rate
from app.engine.kernels.operations import chosen_kernel_set
from app.swarm.peers.identity import this_build

weight_rate(1, chosen_kernel_set())
this_build()
