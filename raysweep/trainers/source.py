"""A user's trainer class: where it is defined, in a form that travels to the workers."""

import hashlib
import importlib
import inspect
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Self

from raysweep.errors import RaysweepError
from raysweep.paths import expand_home
from raysweep.trainers.neighbours import PlannedFinder, PlannedLoader, imported_files, importing_from
from raysweep.trainers.protocol import METHODS, Trainer, TrainerError, blamed_on

_importing: set[str] = set()  # the digests of trainers' files that are being run now


@dataclass(frozen=True)
class TrainerSource:
    name: str  # of the class
    origin: str  # the path of a file, or the name of a module that every node has
    digest: str = ""  # of the source file, and of the modules beside it that it imports
    code: bytes | None = field(default=None, repr=False)  # a file's
    neighbours: dict[str, bytes] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def find(cls, spec: str, relative_to: Path) -> Self:
        """From `my_model.py:Class` or `package.module:Class`. Runs the code, to refuse a broken one early."""
        origin, _, name = spec.rpartition(":")
        if not (origin and name.isidentifier()):
            raise RaysweepError(
                f"trainer: {spec!r} should be transformer, lookup, my_model.py:Class or package.module:Class."
            )
        if origin == "__main__":
            raise RaysweepError(
                f"trainer: workers cannot import __main__. Name the class by its file: my_model.py:{name}."
            )
        if not origin.endswith(".py"):
            source = cls(name, origin)
            return replace(source, digest=_installed_digest(source._class()))
        path = (relative_to / expand_home(origin)).absolute()
        if not path.is_file():
            raise RaysweepError(f"trainer: there is no file {path}.")
        path = path.resolve()  # a link's neighbours are those of its target
        code = path.read_bytes()
        neighbours = imported_files(path, code, path.parent)
        source = cls(name, str(path), _digest(code, neighbours), code, neighbours)
        if source.digest in _importing:
            raise RaysweepError('the file starts a sweep. Put that under `if __name__ == "__main__":`')
        with importing_from(path.parent):
            source._class()
        return source

    def install(self, scratch: Path) -> None:
        """In a process that serves this trainer alone: imports find the planned code first.

        The copies are for the processes that it spawns, such as a DataLoader's. Those take the neighbours
        where they are, beside any files that they read, unless they were edited or this node lacks them.
        """
        if self.code is None:
            return
        path, copies = Path(self.origin), {f"{self._module}.py": self.code}
        if imported_files(path, self.code, path.parent) != self.neighbours:
            copies |= self.neighbours
        for name, code in copies.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).write_bytes(code)
        sys.path[:0] = str(scratch), str(path.parent)
        sys.meta_path.insert(0, PlannedFinder(path.parent, self.neighbours))

    def load(self) -> type[Trainer]:
        kind = self._class()
        if self.code is None and _installed_digest(kind) != self.digest:
            raise TrainerError(f"{self.origin} on this node differs from the driver's; install the same")
        return kind

    def _class(self) -> type[Trainer]:
        # What it prints would spoil `plan --json`.
        with redirect_stdout(sys.stderr), blamed_on(f"importing the trainer {self.origin}"):
            module = importlib.import_module(self.origin) if self.code is None else self._run()
        kind = getattr(module, self.name, None)
        if not isinstance(kind, type):
            raise TrainerError(f"trainer: {self.origin} has no class {self.name}.")
        if lacking := [method for method in METHODS if not callable(getattr(kind, method, None))]:
            raise TrainerError(f"trainer: {self.name} lacks {', '.join(lacking)}. See docs/trainers.md.")
        return kind

    def _loader(self, module: str) -> PlannedLoader:
        return PlannedLoader(module, self.origin, self.code or b"")

    @property
    def _module(self) -> str:
        """The file's own name where that is free, so that the user's programs can load what it pickles."""
        name = Path(self.origin).stem
        free = name not in sys.modules or sys.modules[name].__loader__ == self._loader(name)
        return name if free and "." not in name else f"raysweep_trainer_{self.digest}"

    def _run(self) -> ModuleType:
        """Once in a process. The module is registered, so that its classes can be pickled."""
        name = self._module
        if name not in sys.modules:
            spec = spec_from_loader(name, loader := self._loader(name))
            assert spec
            sys.modules[name] = module_from_spec(spec)
            _importing.add(self.digest)
            try:
                loader.exec_module(sys.modules[name])
            except BaseException:
                del sys.modules[name]
                raise
            finally:
                _importing.remove(self.digest)
        return sys.modules[name]


def _installed_digest(kind: type) -> str:
    """Of its module, and of those of the same package that this imports."""
    try:
        path = Path(inspect.getfile(kind))
        code = path.read_bytes()
    except (TypeError, OSError):
        raise TrainerError(f"trainer: {kind.__name__} has no source file. Put it in a .py file.") from None
    package, *inner = kind.__module__.split(".")
    root = path.parents[len(inner) + (path.stem == "__init__")]
    return _digest(code, imported_files(path, code, root, package))


def _digest(code: bytes, neighbours: dict[str, bytes]) -> str:
    """A checkout on Windows has the same."""
    whole = b"\0".join([code, *(file.encode() + b"\0" + text for file, text in sorted(neighbours.items()))])
    return hashlib.sha256(whole.replace(b"\r\n", b"\n")).hexdigest()[:32]
