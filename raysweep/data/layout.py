from collections.abc import Iterator
from pathlib import Path

from raysweep.data.reading import Reader
from raysweep.data.sentence import Sentence


def read_split(path: Path) -> Iterator[Sentence]:
    return Reader(purpose="input").split(path)
