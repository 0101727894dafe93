"""One streaming reader for every file format. A file's name says which it is."""

from collections.abc import Iterator
from pathlib import Path

from raysweep.data.formats.arrow_records import arrow_records
from raysweep.data.formats.columns import ColumnFinder
from raysweep.data.formats.json_records import json_records, zip_records
from raysweep.data.formats.norm import read_norm
from raysweep.data.formats.records import to_sentences
from raysweep.data.formats.spreadsheet import read_spreadsheet
from raysweep.data.sentence import Sentence
from raysweep.errors import RaysweepError
from raysweep.tasks import DEFAULT_TASK

_RECORD_READERS = {
    ".json": json_records,
    ".jsonl": json_records,
    ".parquet": arrow_records,
    ".arrow": arrow_records,
    ".zip": zip_records,
}
_SPREADSHEETS = (".csv", ".tsv")
LFS_POINTER = b"version https://git-lfs"


def holds_records(path: Path) -> bool:
    return path.suffix.lower() in _RECORD_READERS


def may_name_languages(path: Path) -> bool:
    return holds_records(path) or path.suffix.lower() in _SPREADSHEETS


def has_known_format(path: Path) -> bool:
    return may_name_languages(path) or ".norm" in map(str.lower, path.suffixes)


def refuse_lfs_pointer(content: bytes, name: Path | str) -> None:
    if content.startswith(LFS_POINTER):
        raise RaysweepError(f"{name} is a Git LFS pointer, not the file itself. Run `git lfs pull` there.")


def check_readable(path: Path) -> None:
    if not path.exists():
        raise RaysweepError(f"{path} does not exist.")
    if path.is_file():  # a pipe can be read only once
        with path.open("rb") as stream:
            refuse_lfs_pointer(stream.read(len(LFS_POINTER)), path)


def read_file(path: Path, finder: ColumnFinder | None = None) -> Iterator[Sentence]:
    """The file's sentences as they are written. An unknown ending is read as tab-separated."""
    check_readable(path)
    finder = finder or ColumnFinder(DEFAULT_TASK)
    suffix = path.suffix.lower()
    if suffix in _RECORD_READERS:
        return to_sentences(_RECORD_READERS[suffix](path), finder)
    if suffix in _SPREADSHEETS or finder.numbers or not finder.task.edits_text:
        return read_spreadsheet(path, finder)
    return read_norm(path, finder)
