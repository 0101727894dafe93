"""Records from a JSON array, JSON Lines or a Codabench zip, one at a time."""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from raysweep.data.formats.records import Records
from raysweep.data.formats.text import MAX_LINE, read_pieces
from raysweep.data.sentence import Location
from raysweep.errors import RaysweepError

CODABENCH_MEMBER = "predictions.json"
_START_OF_VALUE = re.compile(r"[^\s,]")
_DECODER = json.JSONDecoder()


def json_records(path: Path) -> Records:
    with path.open("rb") as stream:
        yield from _records(stream, path)


def zip_records(path: Path) -> Records:
    try:
        with zipfile.ZipFile(path) as archive:
            if CODABENCH_MEMBER not in archive.namelist():
                raise RaysweepError(
                    f"{path} holds no {CODABENCH_MEMBER} at its top, where Codabench looks for it. "
                    "Zip that file and not its folder. If this is a corpus, unpack it first."
                )
            with archive.open(CODABENCH_MEMBER) as stream:
                yield from _records(cast(io.BufferedIOBase, stream), path)
    except RaysweepError:
        raise
    except Exception as error:  # zipfile passes on whatever each decompressor raises
        raise RaysweepError(f"{path} is not a readable zip file: {str(error) or 'it ends early'}") from None


def _records(stream: io.BufferedIOBase, path: Path) -> Records:
    """The content tells an array from JSON Lines: Hugging Face writes lines to files named .json."""
    values = _Values(read_pieces(stream, path), path)
    in_array = values.take("[")
    record = 0
    while not (in_array and values.take("]")) and (in_array or values.peek()):
        values.peek()
        record += 1
        location = Location(path, values.line, record)
        yield values.decode(), location
    if values.peek():
        raise values.invalid("there is more after the array")


class _Values:
    """A cursor over JSON text that holds little more than the value at hand."""

    def __init__(self, pieces: Iterator[str], path: Path) -> None:
        self._pieces, self._path = pieces, path
        self._text, self._at = "", 0
        self.line = 1

    def peek(self) -> str:
        """Moves to the next value or bracket, and gives its first character; at the end, none."""
        while not (start := _START_OF_VALUE.search(self._text, self._at)):
            self._move(len(self._text))
            if not self._read_on():
                return ""
        self._move(start.start())
        return start[0]

    def take(self, bracket: str) -> bool:
        found = self.peek() == bracket
        self._at += found
        return found

    def decode(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if len(self._text) - self._at > MAX_LINE:
                    raise Location(self._path, self.line).error(
                        f"this record is not valid JSON, or has more than {MAX_LINE:,} characters."
                    ) from None
                if "\n" in self._text[error.pos :] or not self._read_on():  # or it was only cut short
                    self._move(error.pos)
                    raise self.invalid(error.msg) from None
            except (RecursionError, ValueError):
                problem = "the JSON is nested too deeply, or has a huge number."
                raise Location(self._path, self.line).error(problem) from None
            else:
                self._move(end)
                return value

    def invalid(self, cause: str) -> RaysweepError:
        problem = f"this is neither a JSON array nor JSON Lines ({cause.removesuffix(' at')})."
        return Location(self._path, self.line).error(problem)

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_on(self) -> bool:
        piece = next(self._pieces, None)
        if piece is not None:
            self._text, self._at = self._text[self._at :] + piece, 0
        return piece is not None
