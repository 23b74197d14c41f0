"""Runs before anything imports NumPy, and sets what the command's `main` sets for itself."""

import gc
import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
gc.set_threshold(50_000)  # importing makes many objects and no garbage
