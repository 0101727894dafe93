"""UTF-8 text, read in pieces so that memory stays flat."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from raysweep.data.sentence import Location

MAX_LINE = 4_000_000  # characters in a line or a JSON record, which is held whole
_PIECE_BYTES = 1 << 18
# Undecodable bytes arrive as lone surrogates. NUL is what UTF-16 and binary files look like.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def read_pieces(stream: io.BufferedIOBase, name: Path | str) -> Iterator[str]:
    """The stream's text as it arrives, without a BOM. A piece may end anywhere."""
    chunks = iter(lambda: stream.read1(_PIECE_BYTES), b"")
    line = 1
    for piece in codecs.iterdecode(chunks, "utf-8-sig", "surrogateescape"):
        if bad := _NOT_TEXT.search(piece):
            location = Location(name, line + piece.count("\n", 0, bad.start()))
            raise location.error("this is not UTF-8 text. Save the file as UTF-8.")
        line += piece.count("\n")
        yield piece


def read_lines(stream: io.BufferedIOBase, name: Path | str) -> Iterator[str]:
    """Lines without their ends. Only LF, CRLF and CR end one: U+2028 and U+0085 can be part of a word."""
    return chain.from_iterable(_line_batches(read_pieces(stream, name), name))


def _line_batches(pieces: Iterator[str], name: Path | str) -> Iterator[list[str]]:
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    unfinished, number = "", 1
    for piece in pieces:
        lines = newlines.decode(piece).split("\n")
        lines[0] = unfinished + lines[0]
        if len(lines[0]) > MAX_LINE:
            raise Location(name, number).error(
                f"this line has more than {MAX_LINE:,} characters. Give each word a line of its own."
            )
        unfinished = lines.pop()
        number += len(lines)
        yield lines
    if unfinished:
        yield [unfinished]
