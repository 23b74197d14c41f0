"""Runs before the tests import anything, and keeps each process from wasting CPU."""

import gc
import os
import sys

# As the command's `main` does for itself.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
gc.set_threshold(50_000)  # importing makes many objects and no garbage

# Container images often set this, and then each process that a test starts compiles the whole app again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
