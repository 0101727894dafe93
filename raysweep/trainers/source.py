"""A user's trainer class: where it is defined, in a form that travels to the workers."""

import hashlib
import importlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.abc import SourceLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Self

from raysweep.errors import RaysweepError
from raysweep.paths import expand_home
from raysweep.trainers.protocol import METHODS, Trainer, TrainerError, blamed_on

_importing: set[str] = set()  # the digests of trainers' files that are being run now


@dataclass(frozen=True)
class TrainerSource:
    name: str  # of the class
    origin: str  # the path of a file, or the name of a module that every node has
    digest: str = ""  # of the source file
    code: bytes | None = field(default=None, repr=False)  # a file's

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
            return replace(source, digest=_file_digest(source._class()))
        path = (relative_to / expand_home(origin)).absolute()
        if not path.is_file():
            raise RaysweepError(f"trainer: there is no file {path}.")
        code = path.read_bytes()
        source = cls(name, str(path), _digest(code), code)
        if source.digest in _importing:
            raise RaysweepError('the file starts a sweep. Put that under `if __name__ == "__main__":`')
        with _importing_from(path.parent):
            source._class()
        return source

    def install(self, scratch: Path) -> None:
        """In a process that serves this trainer alone: imports find the modules beside its file first.

        A copy of the planned code is for the processes that it spawns, such as a DataLoader's.
        """
        if self.code is not None:
            (scratch / f"{self._module}.py").write_bytes(self.code)
            sys.path[:0] = str(scratch), str(Path(self.origin).parent)

    def load(self) -> type[Trainer]:
        kind = self._class()
        if self.code is None and _file_digest(kind) != self.digest:
            raise TrainerError(f"{self.origin} on this node differs from the driver's; install the same")
        return kind

    def _class(self) -> type[Trainer]:
        with blamed_on(f"importing the trainer {self.origin}"):
            module = importlib.import_module(self.origin) if self.code is None else self._run()
        kind = getattr(module, self.name, None)
        if not isinstance(kind, type):
            raise TrainerError(f"trainer: {self.origin} has no class {self.name}.")
        if lacking := [method for method in METHODS if not callable(getattr(kind, method, None))]:
            raise TrainerError(f"trainer: {self.name} lacks {', '.join(lacking)}. See docs/trainers.md.")
        return kind

    @property
    def _loader(self) -> "_Loader":
        return _Loader(self.origin, self.code or b"")

    @property
    def _module(self) -> str:
        """The file's own name where that is free, so that the user's programs can load what it pickles."""
        name = Path(self.origin).stem
        free = name not in sys.modules or sys.modules[name].__loader__ == self._loader
        return name if free and "." not in name else f"raysweep_trainer_{self.digest}"

    def _run(self) -> ModuleType:
        """Once in a process. The module is registered, so that its classes can be pickled."""
        name = self._module
        if name not in sys.modules:
            spec = spec_from_loader(name, self._loader)
            assert spec
            sys.modules[name] = module_from_spec(spec)
            _importing.add(self.digest)
            try:
                self._loader.exec_module(sys.modules[name])
            except BaseException:
                del sys.modules[name]
                raise
            finally:
                _importing.remove(self.digest)
        return sys.modules[name]


@dataclass(frozen=True)
class _Loader(SourceLoader):
    """Serves the code as it was planned, to the import and to tracebacks on nodes that lack the file."""

    path: str
    code: bytes = field(repr=False)

    def get_filename(self, fullname: str) -> str:
        return self.path

    def get_data(self, path: str) -> bytes:
        return self.code


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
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


def _file_digest(kind: type) -> str:
    try:
        return _digest(Path(inspect.getfile(kind)).read_bytes())
    except (TypeError, OSError):
        raise TrainerError(f"trainer: {kind.__name__} has no source file. Put it in a .py file.") from None


def _digest(code: bytes) -> str:
    """A checkout on Windows has the same."""
    return hashlib.sha256(code.replace(b"\r\n", b"\n")).hexdigest()[:32]
