"""Records from Parquet and Arrow files, a batch at a time."""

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
        rows = chain.from_iterable(
            batch.slice(start, _BATCH_RECORDS).to_pylist()
            for batch in _batches(path)
            for start in range(0, len(batch), _BATCH_RECORDS)
        )
        for number, row in enumerate(rows, 1):
            yield row, Location(path, record=number)
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise RaysweepError(f"{path} is not a readable {path.suffix} file: {error}") from None


def _batches(path: Path) -> Iterator[Any]:
    import pyarrow.ipc
    import pyarrow.parquet

    with path.open("rb") as stream:
        if path.suffix.lower() == ".parquet":
            yield from pyarrow.parquet.ParquetFile(stream).iter_batches(_BATCH_RECORDS)
        elif stream.peek().startswith(b"ARROW1"):
            file = pyarrow.ipc.open_file(stream)
            yield from map(file.get_batch, range(file.num_record_batches))
        else:
            yield from pyarrow.ipc.open_stream(stream)
