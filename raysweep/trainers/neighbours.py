"""The modules beside a trainer's file that it imports."""

import ast
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType


def imported_files(path: Path, code: bytes) -> dict[str, bytes]:
    """Those that its import statements lead to, however indirectly, by their paths from its folder.

    They are read from the text, so that they do not depend on what this process has imported before.
    """
    found, unread = {path: code}, [path]
    while unread:
        importer = unread.pop()
        for file in _candidates(found[importer], importer, path.parent):
            if file not in found and file.is_relative_to(path.parent) and file.is_file():
                found[file] = file.read_bytes()
                unread.append(file)
    return {file.relative_to(path.parent).as_posix(): found[file] for file in found if file != path}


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
                place /= part
                yield from (place.with_name(f"{part}.py"), place / "__init__.py")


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
