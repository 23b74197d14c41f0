"""Checks every published file in a folder: `python -m tests.published FOLDER`.

Each module of this package reads one kind of file. Its `check(path)` raises if the file is refused or
misread, and may return a remark. Files in a folder named `refused` are those that Potluck must refuse.
"""

import argparse
import importlib
from pathlib import Path

from app.errors import PotluckError

# The first pattern that fits a file's name says which module checks it.
MODULES = {
    "*tokenizer_config.json": "templates",
    "*.jinja": "templates",
    "*generation_config.json": None,
    "*config.json": "configs",
    "*.gguf.inp": "tokenizer_vectors",
    "ggml-vocab-*.gguf": None,  # no model, and read with its vectors
    "*.gguf": "gguf_metadata",
    "*.log": "gguf_metadata",
}


def _check(module, path):
    if path.parent.name != "refused":
        return module.check(path)
    try:
        module.check(path)
    except PotluckError as error:
        return error
    raise AssertionError("it was accepted")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, passed, failed = parser.parse_args().folder, 0, 0
    for path in sorted(folder.rglob("*")):
        if not (module := next((name for pattern, name in MODULES.items() if path.match(pattern)), None)):
            continue
        try:
            remark = _check(importlib.import_module(f"tests.published.{module}"), path)
        except Exception as error:
            failed += 1
            print(f"FAILED {path.relative_to(folder)}: {type(error).__name__}: {error}")
        else:
            passed += 1
            print(f"ok     {path.relative_to(folder)}" + (f": {remark}" if remark else ""))
    print(f"{passed} passed, {failed} failed")
    raise SystemExit(bool(failed) or not passed)


if __name__ == "__main__":
    main()
