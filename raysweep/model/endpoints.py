"""Where `normalize` and `predict` read and write."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from raysweep.atomic import whole_file
from raysweep.data.formats import check_readable
from raysweep.errors import RaysweepError


def input_and_output(file: str | Path | None, output: str | Path | None) -> tuple[Path | None, Path | None]:
    """None stands for the standard stream."""
    if any(re.match(r"\w+://", str(name)) for name in (file, output)):
        raise RaysweepError(
            "Only the model may be a URI. The input and the output are local files, or pipes."
        )
    source, target = (None if name is None or name == "-" else Path(name) for name in (file, output))
    if source:
        check_readable(source)
    if source and target and target.exists():
        inputs = filter(Path.exists, source.rglob("*")) if source.is_dir() else [source]
        if any(map(target.samefile, inputs)):
            raise RaysweepError(f"{target} is in the input, and would be lost. Choose another --output.")
    return source, target


@contextmanager
def open_output(target: Path | None) -> Iterator[BinaryIO]:
    if target:
        with whole_file(target) as file:
            yield file
    elif hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        yield sys.stdout.buffer
    else:  # a notebook's takes only text
        yield (held := io.BytesIO())
        sys.stdout.write(held.getvalue().decode())
