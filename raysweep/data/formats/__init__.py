"""One streaming reader for every file format. A file's name says which it is."""

from collections.abc import Iterator
from pathlib import Path

from raysweep.data.formats import records
from raysweep.data.formats.columns import GOLD_NAMES, PREDICTION_NAMES
from raysweep.data.formats.norm import read_norm
from raysweep.data.formats.spreadsheet import read_spreadsheet
from raysweep.data.sentence import Sentence
from raysweep.errors import RaysweepError

_RECORD_READERS = {
    ".json": records.json_records,
    ".jsonl": records.json_records,
    ".parquet": records.arrow_records,
    ".arrow": records.arrow_records,
    ".zip": records.zip_records,
}
_SPREADSHEETS = (".csv", ".tsv")
_LFS_POINTER = b"version https://git-lfs"


def has_known_format(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in _RECORD_READERS or suffix in _SPREADSHEETS or ".norm" in map(str.lower, path.suffixes)


def refuse_lfs_pointer(content: bytes, name: Path | str) -> None:
    if content.startswith(_LFS_POINTER):
        raise RaysweepError(f"{name} is a Git LFS pointer, not the file itself. Run `git lfs pull` there.")


def check_readable(path: Path) -> None:
    if not path.exists():
        raise RaysweepError(f"{path} does not exist.")
    if path.is_file():  # a pipe can be read only once
        with path.open("rb") as stream:
            refuse_lfs_pointer(stream.read(len(_LFS_POINTER)), path)


def read_file(path: Path, language: str | None = None, *, predictions: bool = False) -> Iterator[Sentence]:
    """The file's sentences; `language` is for those that name none. An unknown ending is read as `.norm`.

    With `predictions`, a `pred` column takes the place of the gold.
    """
    check_readable(path)
    suffix = path.suffix.lower()
    gold_names = PREDICTION_NAMES if predictions else GOLD_NAMES
    if suffix in _RECORD_READERS:
        return records.to_sentences(_RECORD_READERS[suffix](path), language, gold_names)
    if suffix in _SPREADSHEETS:
        return read_spreadsheet(path, language, gold_names)
    return read_norm(path, language)
