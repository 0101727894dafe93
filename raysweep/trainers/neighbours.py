"""The modules beside a trainer's file that it imports, and how to import them as they were planned."""

import ast
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import NoReturn


def imported_files(path: Path, code: bytes, root: Path, package: str = "") -> dict[str, bytes]:
    """The files in `root / package` that its import statements lead to, by their paths from `root`.

    They are read from the text, so that they do not depend on what this process has imported before.
    """
    found, unread = {path: code}, [path]
    while unread:
        importer = unread.pop()
        for file in _candidates(found[importer], importer, root):
            if file not in found and file.is_relative_to(root / package) and file.is_file():
                found[file] = file.read_bytes()
                unread.append(file)
    return {file.relative_to(root).as_posix(): found[file] for file in found if file != path}


def _candidates(code: bytes, importer: Path, folder: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError):  # importing it says where
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            start, names = folder, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level <= len(importer.parents):
            start = importer.parents[node.level - 1] if node.level else folder
            names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in names:
            if name.partition(".")[0] == "raysweep":  # in a checkout, an upgrade must not change the ids
                continue
            place = start
            for part in filter(None, name.split(".")):
                if part == "*":  # `__all__` may name any module of a package
                    yield from place.glob("*.py")
                place /= part
                yield from (place.with_name(f"{part}.py"), place / "__init__.py")


class PlannedLoader(SourceFileLoader):
    """Serves a file's planned code, to the import and to tracebacks, though the file be edited or missing."""

    def __init__(self, module: str, path: str, code: bytes) -> None:
        super().__init__(module, path)
        self.code = code

    def get_data(self, path: str) -> bytes:
        return self.code if path == self.path else super().get_data(path)

    def path_stats(self, path: str) -> NoReturn:
        raise OSError("cached bytecode is that of the file, not of the plan")


class PlannedFinder(MetaPathFinder):
    def __init__(self, root: Path, files: dict[str, bytes]) -> None:
        self._root, self._files = root, files

    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        stem = fullname.replace(".", "/")
        for file in filter(self._files.__contains__, (f"{stem}/__init__.py", f"{stem}.py")):
            return spec_from_loader(
                fullname, PlannedLoader(fullname, str(self._root / file), self._files[file])
            )
        return None


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Then forgets what came from there: the next trainer may have a `utils.py` of its own."""
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        new = set(sys.modules) - before
        own = {name for name in new if "." not in name and _lies_in(folder, sys.modules[name])}
        sys.path.remove(str(folder))
        for name in new:
            if name.partition(".")[0] in own:
                del sys.modules[name]


def _lies_in(folder: Path, module: ModuleType) -> bool:
    spec = getattr(module, "__spec__", None)
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return any(Path(place).parent == folder for place in places)
