"""Environment variables as people set them."""

import os

from app.cli.terminal import warn
from app.typed import typed_float, unquote

_VERIFY = ("POTLUCK_VERIFY", "LUMABRI_VERIFY")
_HEDGE = ("POTLUCK_HEDGE_MS", "LUMABRI_HEDGE_MS")
_OTHERS = ("POTLUCK_DISCOVER", "POTLUCK_GPU", "POTLUCK_KERNELS", "POTLUCK_STRICT_BUILDS", "LUMABRI_ENCRYPT")
_HUB = ("HF_TOKEN", "HF_ENDPOINT")


def tidy_variables() -> None:
    """Removes quotes and padding once, for every reader in this process and for the window's node."""
    for name in (*_VERIFY, *_HEDGE, *_OTHERS, *_HUB):
        if name in os.environ:
            os.environ[name] = unquote(os.environ[name])


def warn_of_variables() -> None:
    """Each is still used as it is written."""
    for names, unit, scale in ((_VERIFY, "%", 100), (_HEDGE, "ms", 1000)):
        for name in names:
            if 0 < (value := typed_float(os.environ.get(name, ""))) < 1:
                likely = f"{value * scale:g}{unit}"
                warn(f"{name} is {value:g}{unit}. If you meant {likely}, write {likely}.")
    if os.environ.get("LUMABRI_ENCRYPT") == "0":
        warn("LUMABRI_ENCRYPT=0 changes nothing: encryption stays on.")
