"""Records from Parquet and Arrow files, a batch at a time."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from raysweep.data.formats.records import Records
from raysweep.data.sentence import Location
from raysweep.errors import RaysweepError

_BATCH_RECORDS = 1024


def arrow_records(path: Path) -> Records:
    import pyarrow

    try:
        for number, row in enumerate(chain.from_iterable(map(_rows, _batches(path))), 1):
            yield row, Location(path, record=number)
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise RaysweepError(f"{path} is not a readable {path.suffix} file: {error}") from None


def _rows(batch: Any) -> Iterator[dict[str, Any]]:
    import pyarrow

    batch.validate(full=True)  # or a damaged offset would be followed, and crash the interpreter
    names = batch.schema.names
    if len(set(names)) < len(names):
        raise ValueError(f"it names the column {max(names, key=names.count)!r} twice.")
    # fastparquet stores a list as JSON.
    encoded = [field.name for field in batch.schema if isinstance(field.type, pyarrow.JsonType)]
    for start in range(0, len(batch), _BATCH_RECORDS):
        for row in batch.slice(start, _BATCH_RECORDS).to_pylist():
            for name in encoded:
                row[name] = row[name] and json.loads(row[name])
            yield row


def _batches(path: Path) -> Iterator[Any]:
    import pyarrow.ipc
    import pyarrow.parquet

    with path.open("rb") as stream:
        if path.suffix.lower() == ".parquet":
            table = pyarrow.parquet.ParquetFile(stream, page_checksum_verification=True)
            yield from table.iter_batches(_BATCH_RECORDS)
        elif stream.peek().startswith(b"ARROW1"):
            file = pyarrow.ipc.open_file(stream)
            yield from map(file.get_batch, range(file.num_record_batches))
        else:
            yield from pyarrow.ipc.open_stream(stream)
