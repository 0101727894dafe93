"""The store: the only record of what a sweep has planned and finished."""

import hashlib
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from raysweep.atomic import PARTIAL
from raysweep.data.corpus import Corpus
from raysweep.store import lock, marker, snapshot
from raysweep.store.files import Disk, StoreError, open_files
from raysweep.store.marker import PLAN
from raysweep.store.records import Failure, PlanRecord, Result, ResultFile, SamplesFile, WeightsRecord
from raysweep.study.planning import Plan
from raysweep.tasks import get_task

Record = TypeVar("Record", bound=BaseModel)

_FOLDERS = ("corpus", "plans", "searches", "results", "weights", "checkpoints", "failures", "report")


def _checksum(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"


class Store:
    """A sweep folder or URI. Cheap to build, picklable and thread-safe.

    Files are named by trial id, so other settings or data never touch what is there. A torn file counts as
    missing, which makes the next run write it again.
    """

    def __init__(self, location: str | Path) -> None:
        self.files = open_files(location)
        self.location = self.files.location
        self.folder = self.files.root if isinstance(self.files, Disk) else None

    def __str__(self) -> str:
        return self.files.label

    def url(self, name: str) -> str:
        """Where a file lies, fit to print."""
        return f"{self}/{name}"

    def read_file(self, name: str) -> bytes | None:
        return self.files.read(name)

    def write_file(self, name: str, data: bytes) -> None:
        self.files.write(name, data)

    # The driver

    @contextmanager
    def lock(self) -> Iterator[str]:
        """Open or start a sweep as its only driver. Yields the token for `check_reachable`."""
        marker.mark(self.files)
        with lock.hold(self.files) as token:
            yield token

    def check_reachable(self, token: str) -> None:
        """On a worker: raise unless this is the storage that the driver holds, and we can write to it."""
        if not lock.holds(self.files, token):
            raise StoreError(
                f"a worker does not see the driver's {self}. On a cluster, --output must be a bucket "
                "(s3://...) or a folder that every node mounts at the same path."
            )
        self.check_writable()

    def check_writable(self, size: int = 1) -> None:
        """Raise unless the storage takes a file of this many bytes."""
        probe = f".probe.{uuid.uuid4().hex}{PARTIAL}"
        self.files.write(probe, bytes(size))
        self.files.delete(probe)

    def write_plan(self, plan: Plan) -> None:
        """Make this the sweep's plan, keeping earlier ones and their results. Call it under the lock."""
        self._tidy()
        for language in plan.corpus.languages.values():
            self.files.write(f"corpus/{language.digest}.json.gz", snapshot.pack(language))
        data = PlanRecord.of(plan).model_dump_json().encode()
        self.files.write(f"plans/{hashlib.sha256(data).hexdigest()[:16]}.json", data)
        self.files.write(PLAN, data)

    def update_plan(self, plan: Plan) -> None:
        """Record what its searches have decided. Safe while trials run."""
        self.files.write(PLAN, PlanRecord.of(plan).model_dump_json().encode())

    def write_samples(self, key: str, waves: list[list[dict[str, Any]]]) -> None:
        self.files.write(f"searches/{key}.json", SamplesFile(waves=waves).model_dump_json().encode())

    def read_samples(self, key: str) -> list[list[dict[str, Any]]]:
        file = self._read(f"searches/{key}.json", SamplesFile)
        return file.waves if file else []

    def write_failure(self, failure: Failure) -> None:
        self.files.write(f"failures/{failure.trial.id}.json", failure.model_dump_json().encode())

    # The engine

    def write_result(self, result: Result, weights: bytes | None) -> None:
        """The first result of a trial stands. It is written after its weights, so it vouches for them."""
        trial_id = result.trial.id
        if self.read_result(trial_id) is None:
            record = (
                None if weights is None else WeightsRecord(size=len(weights), checksum=_checksum(weights))
            )
            file = ResultFile(result=result, weights=record)
            if weights is not None:
                self.files.write(f"weights/{file.weights_name}", weights)
            self.files.write(f"results/{trial_id}.json", file.model_dump_json().encode())
        self.files.delete(f"checkpoints/{trial_id}.bin")

    def write_checkpoint(self, trial_id: str, data: bytes) -> None:
        self.files.write(f"checkpoints/{trial_id}.bin", _checksum(data).encode(), data)

    def read_checkpoint(self, trial_id: str) -> bytes | None:
        stored = self.files.read(f"checkpoints/{trial_id}.bin") or b""
        checksum, data = stored[:8], stored[8:]
        return data if checksum == _checksum(data).encode() else None

    # Readers

    def read_plan(self) -> PlanRecord:
        marker.check_sweep(self.files)
        plan = self._read(PLAN, PlanRecord)
        if plan is None:
            raise self._damage(PLAN)
        return plan

    def read_corpus(self) -> Corpus:
        """The corpus of the last run, as it was split."""
        languages = {}
        plan = self.read_plan()
        for code, record in plan.languages.items():
            name = f"corpus/{record.digest}.json.gz"
            language = snapshot.unpack(self.files.read(name) or b"", record)
            if language is None:
                raise self._damage(name)
            languages[code] = language
        return Corpus(languages, get_task(plan.task))

    def read_result(self, trial_id: str) -> Result | None:
        return self._read_whole(trial_id, lambda name: self.files.size(f"weights/{name}"))

    def results(self, ids: Iterable[str] | None = None) -> Iterator[Result]:
        """The whole results among `ids`, or of every plan so far, in order of id."""
        stored = self.ids_in("results")
        wanted = sorted(stored if ids is None else stored.intersection(ids))
        if not wanted:
            return iter(())
        weights = {name: entry.size for name, entry in self.files.entries("weights").items()}
        return filter(None, self.files.map(lambda trial_id: self._read_whole(trial_id, weights.get), wanted))

    def finished(self, ids: Iterable[str] | None = None) -> set[str]:
        return {result.trial.id for result in self.results(ids)}

    def read_weights(self, trial_id: str) -> bytes | None:
        """None if they were not kept, or have been deleted."""
        file = self._read_result_file(trial_id)
        if file is None or file.weights is None:
            return None
        name = f"weights/{file.weights_name}"
        data = self.files.read(name)
        if data is not None and _checksum(data) != file.weights.checksum:
            raise StoreError(
                f"{self.url(name)} is damaged. Delete results/{trial_id}.json and run the sweep again."
            )
        return data

    def failures(self) -> dict[str, Failure]:
        """The trials that the last run gave up on, by id."""
        ids = self.ids_in("failures")
        if not ids:
            return {}
        names = [f"failures/{trial_id}.json" for trial_id in sorted(ids - self.finished(ids))]
        failures = filter(None, self.files.map(lambda name: self._read(name, Failure), names))
        return {failure.trial.id: failure for failure in failures}

    def ids_in(self, folder: str) -> set[str]:
        """The trials that have a file, whole or not, in `results`, `checkpoints` or `failures`."""
        return {name.partition(".")[0] for name in self.files.entries(folder) if name[0] != "."}

    def fingerprint(self) -> str:
        """Changes whenever the plan or a result does. It takes listings, not a request for each trial."""
        listings = [sorted(self.files.entries(folder).items()) for folder in ("results", "weights")]
        return hashlib.sha256(repr(listings).encode() + (self.files.read(PLAN) or b"")).hexdigest()

    def _read(self, name: str, kind: type[Record]) -> Record | None:
        """None if it is missing or torn. Keys that a later release has added are passed over."""
        try:
            return kind.model_validate_json(self.files.read(name) or b"", extra="ignore")
        except ValidationError as error:
            if error.errors()[0]["type"] == "json_invalid":
                return None
            raise self._unreadable(name) from None

    def _read_result_file(self, trial_id: str) -> ResultFile | None:
        name = f"results/{trial_id}.json"
        file = self._read(name, ResultFile)
        if file and file.result.trial.id != trial_id:  # it has a setting that we do not know
            raise self._unreadable(name)
        return file

    def _read_whole(self, trial_id: str, size_of: Callable[[str], int | None]) -> Result | None:
        file = self._read_result_file(trial_id)
        if file is None:
            return None
        # Weights that are gone were deleted to save space; weights of another size are torn.
        if file.weights and size_of(f"{file.weights_name}") not in (None, file.weights.size):
            return None
        return file.result

    def _unreadable(self, name: str) -> StoreError:
        return StoreError(
            f"{self.url(name)} is whole, but this raysweep cannot read it: a later release wrote it, or "
            "it was edited. Upgrade raysweep. If you delete the file instead, the next run makes it again."
        )

    def _damage(self, name: str) -> StoreError:
        return StoreError(
            f"{self.url(name)} is missing or damaged. The same `raysweep run` writes it again "
            "and keeps the finished trials."
        )

    def _tidy(self) -> None:
        """Remove what a kill leaves behind, and the failures that this run will try again."""
        litter = [f"failures/{trial_id}.json" for trial_id in self.ids_in("failures")]
        litter += [f"checkpoints/{trial_id}.bin" for trial_id in self.finished(self.ids_in("checkpoints"))]
        for folder in _FOLDERS:
            litter += [f"{folder}/{name}" for name in self.files.entries(folder) if name.endswith(PARTIAL)]
        # Beside the plan, the lease and workers' probes are being written just now.
        ours = (f".{PLAN}.", ".results.")
        litter += [
            name for name in self.files.entries("") if name.startswith(ours) and name.endswith(PARTIAL)
        ]
        list(self.files.map(self.files.delete, litter))
