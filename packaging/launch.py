"""Where a bundle starts."""

import os

# The bundle has found its own libraries by now. A browser, or any other program that it starts, must not.
for name in list(os.environ):
    if name in ("QT_PLUGIN_PATH", "QML2_IMPORT_PATH", "LD_LIBRARY_PATH") or name.startswith("_PYI_"):
        del os.environ[name]
if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
    os.environ["LD_LIBRARY_PATH"] = original

from app.cli.main import main  # noqa: E402

main()
