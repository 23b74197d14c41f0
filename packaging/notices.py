"""Gathers the licence of everything that a bundle's files come from. It runs inside PyInstaller."""

import json
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

HERE = Path(__file__).resolve().parent
_OWN = "potluck-swarm"
_LICENCE_FILE = re.compile(r"(?i)\.dist-info/(licenses/|(licen[cs]e|copying|notice|authors)[^/]*$)")
_SHORTEST_LICENCE = 300  # characters; a shorter file only points at one
_ADDED = tomllib.loads((HERE / "notices.toml").read_text("utf-8"))
_TEXTS = Path(str(metadata.distribution("spdx").locate_file("spdx/data")))


def _read(path: Path) -> str:
    return path.read_text("utf-8", "replace").strip()


class Notices:
    def __init__(self, sources: Iterable[str]) -> None:
        self._sources = {Path(source) for source in sources}
        self._cited: set[str] = set()
        self.sections = {"Potluck": [_read(HERE.parent / "LICENSE"), *self._added(_OWN)]}

    def _section(self, title: str, texts: list[str], added: list[str]) -> None:
        if not added and max(map(len, texts), default=0) < _SHORTEST_LICENCE:
            raise SystemExit(f"{title} carries no licence. Add it to packaging/notices.toml.")
        self.sections[title] = [*added, *texts]

    def _added(self, name: str) -> Iterator[str]:
        for part in _ADDED.get(name, ()):
            self._cited.update(part["licences"])
            lines = [part["name"], f"Copyright: {part['holder']}", f"Source: {part['source']}"]
            lines += [f"Licence: {name}, at the end of this file" for name in part["licences"]]
            yield "\n".join([*lines, part.get("note", "")]).strip()

    def _crates(self, bill: Path) -> str:
        """What a wheel's own bill of materials says is compiled into it."""
        lines = []
        for part in json.loads(_read(bill)).get("components", ()):
            terms = " ".join(
                t.get("expression") or t["license"].get("id", "") for t in part.get("licenses", ())
            )
            self._cited.update(
                name for name in re.findall(r"[\w.-]+", terms) if (_TEXTS / f"{name}.txt").exists()
            )
            lines.append(
                f"  {part['name']} {part.get('version', '')}: {terms}. {part.get('author', '')}".rstrip()
            )
        return "\n".join(["It holds:", *lines])

    def add_wheels(self) -> None:
        for wheel in sorted(metadata.distributions(), key=lambda wheel: wheel.name.lower()):
            name = re.sub(r"[-_.]+", "-", wheel.name).lower()
            files = {file.as_posix(): Path(str(file.locate())) for file in wheel.files or ()}
            # PyInstaller's own part is the program's start, which is no file of the bundle.
            if name != _OWN and (name == "pyinstaller" or self._sources.intersection(files.values())):
                texts = [_read(path) for file, path in files.items() if _LICENCE_FILE.search(file)]
                self._section(title := f"{wheel.name} {wheel.version}", texts, list(self._added(name)))
                if any(path.suffix in (".so", ".pyd") for path in files.values()):
                    bills = (path for file, path in files.items() if ".dist-info/sboms/" in file)
                    self.sections[title] += map(self._crates, bills)

    def add_python(self) -> None:
        for record in sorted(Path(sys.prefix, "conda-meta").glob("*.json")):
            package = json.loads(_read(record))
            if self._sources.intersection(Path(sys.prefix, file) for file in package["files"]):
                folder = Path(package["extracted_package_dir"], "info", "licenses")
                files = (path for path in sorted(folder.rglob("*")) if path.is_file())
                texts = [_read(path) for path in files if path.suffix.lower() not in (".docx", ".rtf")]
                added = list(self._added(package["name"]))
                self._section(f"{package['name']} {package['version']}", texts, added)

    def text(self) -> str:
        cited = {name: [_read(_TEXTS / f"{name}.txt")] for name in sorted(self._cited)}
        parts = (self.sections | cited).items()
        return "\n\n\n".join(
            f"{'=' * 78}\n{title}\n{'=' * 78}\n\n" + "\n\n".join(texts) for title, texts in parts
        )


def write(path: Path, sources: Iterable[str]) -> None:
    notices = Notices(sources)
    notices.add_wheels()
    notices.add_python()
    path.write_text(notices.text() + "\n", "utf-8")
