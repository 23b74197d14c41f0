"""Where a bundle starts."""

import os
import sys

# The bundle has found its own libraries by now. A browser, or any other program that it starts, must not.
for name in list(os.environ):
    if name in ("QT_PLUGIN_PATH", "QML2_IMPORT_PATH", "LD_LIBRARY_PATH") or name.startswith("_PYI_"):
        del os.environ[name]
if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
    os.environ["LD_LIBRARY_PATH"] = original
if sys.platform == "linux":  # the bundle's OpenSSL would look in the folder where it was built
    os.environ.setdefault("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt")

from app.cli.main import main  # noqa: E402

main()
