"""Whole files under one root, each written atomically: on disk or, through pyarrow, in a bucket."""

import errno
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl, unquote, urlsplit

from raysweep.atomic import partial_name, whole_file
from raysweep.errors import RaysweepError
from raysweep.paths import expand_home

T = TypeVar("T")

RETRY_PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0, 8.0, 8.0)  # seconds
RETRY_SECONDS = 30  # no further try starts this long after the first
SILENT_SECONDS = 10  # a request that moves no byte for this long has failed
_LASTING_ERROR = re.compile(
    "ACCESS_DENIED|PERMISSION_DENIED|INVALID_ACCESS_KEY|SIGNATURE_DOES_NOT_MATCH"
    "|NO_SUCH_BUCKET|Bucket '.*' not found"
)
_ATOMIC_UPLOADS = ("s3", "gcs", "abfs")  # an object appears whole or not at all
_PARALLEL_REQUESTS = 48
# The options of an S3 URI that S3FileSystem takes too, as they are written.
_S3_ARGUMENTS = {"region", "scheme", "endpoint_override", "tls_ca_file_path"}


class StoreError(RaysweepError):
    """The sweep's storage cannot be read or written."""


class FileInfo(NamedTuple):
    size: int
    modified: int  # nanoseconds


class Disk:
    """A folder. pyarrow cannot flush to the device, and a result must outlast a power cut."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.location = self.label = str(root)

    def read(self, name: str) -> bytes | None:
        with self._explained("read", name), suppress(FileNotFoundError):
            return (self.root / name).read_bytes()
        return None

    def write(self, name: str, *parts: bytes) -> None:
        with self._explained("write", name), whole_file(self.root / name) as file:
            file.writelines(parts)

    def delete(self, name: str) -> None:
        with self._explained("delete", name):
            (self.root / name).unlink(missing_ok=True)

    def size(self, name: str) -> int | None:
        with self._explained("read", name), suppress(FileNotFoundError):
            return (self.root / name).stat().st_size
        return None

    def entries(self, folder: str) -> dict[str, FileInfo]:
        entries = {}
        with self._explained("list", folder), suppress(FileNotFoundError):
            for entry in os.scandir(self.root / folder):
                with suppress(FileNotFoundError):  # renamed or deleted since the listing
                    entries[entry.name] = FileInfo(entry.stat().st_size, entry.stat().st_mtime_ns)
        return entries

    def map(self, function: Callable[[str], T], names: Iterable[str]) -> Iterator[T]:
        return map(function, names)

    @contextmanager
    def _explained(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise StoreError(
                    f"the disk that holds {self.root} is full. Finished results are safe: free some space "
                    "or move the folder, then run again (--set keep_weights=false needs far less)."
                ) from error
            if isinstance(error, NotADirectoryError) and self.root.is_file():
                raise StoreError(f"{self.root} is a file, but a sweep is a folder.") from error
            raise StoreError(f"cannot {verb} {self.root / name}: {error.strerror}.") from error


class Bucket:
    """Any URI that pyarrow opens. Errors that may pass are retried."""

    def __init__(self, uri: str) -> None:
        self.location = uri
        # Keys may stand before the host or in the query; neither belongs in a message.
        self.label = re.sub(r"(?<=://)[^?]*:[^?]*@|\?.*", "", uri).rstrip("/")

    def __reduce__(self) -> tuple[type, tuple[str]]:
        # An open file system would carry the driver's credentials to workers that have their own.
        return Bucket, (self.location,)

    def read(self, name: str) -> bytes | None:
        def download(system: Any, path: str) -> bytes | None:
            with suppress(FileNotFoundError), system.open_input_file(path) as file:
                return file.read()
            return None

        return self._call("read", name, download)

    def write(self, name: str, *parts: bytes) -> None:
        def upload(system: Any, path: str) -> None:
            atomic = system.type_name in _ATOMIC_UPLOADS
            folder, _, file_name = path.rpartition("/")
            target = path if atomic else f"{folder}/{partial_name(file_name)}"
            if not atomic:
                system.create_dir(folder)
            with system.open_output_stream(target, compression=None) as file:
                file.write(b"".join(parts))
            if not atomic:
                system.move(target, path)

        self._call("write", name, upload)

    def delete(self, name: str) -> None:
        def remove(system: Any, path: str) -> None:
            with suppress(FileNotFoundError):
                system.delete_file(path)

        self._call("delete", name, remove)

    def size(self, name: str) -> int | None:
        return self._call("read", name, lambda system, path: system.get_file_info(path).size)

    def entries(self, folder: str) -> dict[str, FileInfo]:
        from pyarrow.fs import FileSelector

        def listing(system: Any, path: str) -> dict[str, FileInfo]:
            entries = system.get_file_info(FileSelector(path, allow_not_found=True))
            return {entry.base_name: FileInfo(entry.size or 0, entry.mtime_ns or 0) for entry in entries}

        return self._call("list", folder, listing)

    def map(self, function: Callable[[str], T], names: Iterable[str]) -> Iterator[T]:
        with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
            yield from pool.map(function, names)

    @cached_property
    def _opened(self) -> tuple[Any, str]:
        from pyarrow import fs

        uri = urlsplit(self.location)
        given = dict(parse_qsl(uri.query))
        location = self.location
        if uri.scheme in ("gs", "gcs") and "retry_limit_seconds" not in given:
            # Google's client would go on for 15 minutes.
            location += f"{'&' if uri.query else '?'}retry_limit_seconds={SILENT_SECONDS}"
        system, root = fs.FileSystem.from_uri(location)
        if system.type_name != "s3" or given.keys() - _S3_ARGUMENTS:
            return system, root
        # A URI cannot set timeouts, and with its defaults a silent server holds one request up for 100 s.
        options = {
            "region": system.region,
            "endpoint_override": os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"),
            "allow_delayed_open": True,  # one PUT for a small file, rather than a multipart upload
            "connect_timeout": SILENT_SECONDS,
            "request_timeout": SILENT_SECONDS,
            "retry_strategy": fs.AwsStandardS3RetryStrategy(max_attempts=1),
        }
        if uri.username:
            options |= {"access_key": unquote(uri.username), "secret_key": unquote(uri.password or "")}
        return fs.S3FileSystem(**options | given), root

    def _call(self, verb: str, name: str, action: Callable[[Any, str], T]) -> T:
        pauses, deadline = iter(RETRY_PAUSES), time.monotonic() + RETRY_SECONDS
        while True:
            try:
                system, root = self._opened
                return action(system, f"{root.rstrip('/')}/{name}".rstrip("/"))
            except (ValueError, NotImplementedError, ImportError) as error:
                reason = re.sub(r"(?i)( in URI| URI): .*", r"\1", str(error))  # it may quote credentials
                raise StoreError(f"pyarrow cannot open {self.label}: {reason}.") from None
            except OSError as error:
                pause = next(pauses, None)
                if pause is None or time.monotonic() > deadline or _LASTING_ERROR.search(str(error)):
                    raise StoreError(
                        f"cannot {verb} {self.label}/{name}: {str(error).rstrip('.')}. Check that the bucket "
                        "exists, and that this machine can reach it and has credentials for it."
                    ) from error
                time.sleep(pause)


Files = Disk | Bucket


def open_files(location: str | Path) -> Files:
    text = str(location)
    if text.startswith("file://"):
        return Disk(Path(unquote(urlsplit(text).path)))
    if re.match(r"\w+://", text):
        return Bucket(text)
    if re.match(r"(s3|gs|gcs|abfss?|hdfs):/", text):  # what pathlib makes of a URI
        raise StoreError(f"{text} is not a URI: write two slashes, and in Python pass a str, not a Path.")
    return Disk(expand_home(text).resolve())
