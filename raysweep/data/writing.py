"""Writes sentences as text, `.norm` or a Codabench submission."""

import json
import os
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from raysweep.data.formats.norm import format_norm
from raysweep.data.formats.records import CODABENCH_MEMBER
from raysweep.data.sentence import Sentence
from raysweep.data.splits import Release
from raysweep.errors import RaysweepError

Predicted = Iterable[tuple[Sentence, list[str]]]


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    if path.exists() and not path.is_file():  # a pipe or a device, which must stay what it is
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def require_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise RaysweepError(f"{folder} already holds other files. Choose a new or empty folder.")


def write_text(predicted: Predicted, stream: BinaryIO) -> None:
    for _, words in predicted:
        stream.write(f"{' '.join(filter(None, words))}\n".encode())


def write_norm(predicted: Predicted, stream: BinaryIO) -> None:
    for sentence, words in predicted:
        pairs = list(zip(sentence.words, words, strict=True))
        stream.write(format_norm(sentence._replace(pairs=pairs)).encode())


def write_codabench(predicted: Predicted, stream: BinaryIO) -> None:
    with (
        zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open(CODABENCH_MEMBER, "w") as member,
    ):
        member.write(b"[")
        for index, (sentence, words) in enumerate(predicted):
            gold = [gold for _, gold in sentence.pairs]
            record = {"raw": sentence.words, "norm": gold, "lang": sentence.language, "pred": words}
            member.write(f"{',' if index else ''}\n{json.dumps(record)}".encode())
        member.write(b"\n]\n")


def write_splits(releases: Iterable[Release], folder: Path) -> None:
    """Writes `<language>/<split>.norm` with the very sentences that trials use."""
    require_empty(folder)
    for release, parts in [(release, release.parts()) for release in releases]:  # refuse before writing any
        for name, part in parts.items():
            # Under the name test.norm, a held-out test would later pass for an official one.
            label = ".held-out" if name == "test" and release.test_source == "held-out" else ""
            with whole_file(folder / release.code / f"{name}{label}.norm") as stream:
                stream.write("".join(map(format_norm, part.sentences)).encode())
