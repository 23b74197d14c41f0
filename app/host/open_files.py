"""The limit of open files, which counts sockets too."""

import contextlib
import sys

# A shell or launchd on macOS allows 256, as many as the listener alone accepts. It refuses over 10,240.
OPEN_FILES = 4096


def raise_open_file_limit() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        if soft != resource.RLIM_INFINITY and soft < wanted:
            with contextlib.suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
