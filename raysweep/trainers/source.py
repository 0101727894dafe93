"""A user's trainer class: where it is defined, in a form that travels to the workers."""

import hashlib
import importlib
import inspect
import sys
from dataclasses import dataclass, field, replace
from importlib.abc import SourceLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Self

from raysweep.errors import RaysweepError
from raysweep.paths import expand_home
from raysweep.trainers.protocol import METHODS, Trainer, TrainerError, blamed_on

_importing: set[str] = set()  # the modules of trainers' files that are being run now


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
        if source._module in _importing:
            raise RaysweepError('the file starts a sweep. Put that under `if __name__ == "__main__":`')
        source._class()
        return source

    def make_importable(self, folder: Path) -> None:
        """For the processes that a trainer spawns, such as a DataLoader's, which unpickle its classes."""
        if self.code is not None:
            (folder / f"{self._module}.py").write_bytes(self.code)
            sys.path.append(str(folder))

    def load(self) -> type[Trainer]:
        kind = self._class()
        if self.code is None and _file_digest(kind) != self.digest:
            raise TrainerError(f"{self.origin} on this node differs from the driver's; install the same")
        return kind

    def _class(self) -> type[Trainer]:
        with blamed_on(f"importing the trainer {self.origin}"):
            module = importlib.import_module(self.origin) if self.code is None else self._run(self.code)
        kind = getattr(module, self.name, None)
        if not isinstance(kind, type):
            raise TrainerError(f"trainer: {self.origin} has no class {self.name}.")
        if lacking := [method for method in METHODS if not callable(getattr(kind, method, None))]:
            raise TrainerError(f"trainer: {self.name} lacks {', '.join(lacking)}. See docs/trainers.md.")
        return kind

    @property
    def _module(self) -> str:
        return f"raysweep_trainer_{self.digest}"

    def _run(self, code: bytes) -> ModuleType:
        """Once in a process. The module is registered, so that its classes can be pickled."""
        name = self._module
        if name not in sys.modules:
            loader = _Loader(self.origin, code)
            spec = spec_from_loader(name, loader)
            assert spec
            if (folder := str(Path(self.origin).parent)) not in sys.path:
                sys.path.append(folder)  # for the modules beside it, where the node has them
            sys.modules[name] = module_from_spec(spec)
            _importing.add(name)
            try:
                loader.exec_module(sys.modules[name])
            except BaseException:
                del sys.modules[name]
                raise
            finally:
                _importing.remove(name)
        return sys.modules[name]


class _Loader(SourceLoader):
    """Serves the code as it was planned, to the import and to tracebacks on nodes that lack the file."""

    def __init__(self, path: str, code: bytes) -> None:
        self._path, self._code = path, code

    def get_filename(self, fullname: str) -> str:
        return self._path

    def get_data(self, path: str) -> bytes:
        return self._code


def _file_digest(kind: type) -> str:
    try:
        return _digest(Path(inspect.getfile(kind)).read_bytes())
    except (TypeError, OSError):
        raise TrainerError(f"trainer: {kind.__name__} has no source file. Put it in a .py file.") from None


def _digest(code: bytes) -> str:
    """A checkout on Windows has the same."""
    return hashlib.sha256(code.replace(b"\r\n", b"\n")).hexdigest()[:32]
