"""Brings the window's translation files up to date with the source, and compiles them."""

import subprocess
import tempfile
from pathlib import Path

import PySide6

from app.messages.codec import CODES
from app.ui.i18n.language import TRANSLATIONS

QT_TOOLS = Path(PySide6.__file__).parent


def main() -> None:
    files = sorted(TRANSLATIONS.glob("*.ts"))
    with tempfile.TemporaryDirectory() as folder:
        # lupdate finds only calls, so each code's wording is written out as one.
        listing = Path(folder, "codes.py")
        calls = (f"translate({type(code).__name__!r}, {code.value!r})\n" for code in CODES.values() if code())
        listing.write_text("".join(calls), "utf-8")
        options = ["-extensions", "py", "-locations", "none", "-no-obsolete", "-sort-messages", "-silent"]
        sources = [TRANSLATIONS.parents[2], listing]
        subprocess.run([QT_TOOLS / "lupdate", *options, *sources, "-ts", *files], check=True)
    subprocess.run([QT_TOOLS / "lrelease", "-silent", *files], check=True)


if __name__ == "__main__":
    main()
