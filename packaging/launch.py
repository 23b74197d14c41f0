"""Where a bundle starts."""

import os

from app.cli.main import main

# The bundle has found its own libraries by now. A browser, or any other program that it starts, must not.
for name in ("QT_PLUGIN_PATH", "QML2_IMPORT_PATH", "LD_LIBRARY_PATH"):
    os.environ.pop(name, None)
if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
    os.environ["LD_LIBRARY_PATH"] = original
os.environ["PYINSTALLER_RESET_ENVIRONMENT"] = "1"  # so that a node that it starts sets them anew

main()
