"""Streams one split, from a file or a folder, to be scored or given to a model."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice, takewhile
from pathlib import Path

from raysweep.data.codes import canonical_code
from raysweep.data.folders import SplitFiles, find_files, language_of
from raysweep.data.formats import check_readable, has_known_format, holds_records, read_file
from raysweep.data.formats.columns import ColumnFinder, ColumnNames, Purpose
from raysweep.data.formats.pairs import SAMPLE_ROWS, mostly_phrases
from raysweep.data.formats.text import read_pieces
from raysweep.data.sentence import Sentence
from raysweep.data.wnut import Capitals, lowercasing_notice
from raysweep.errors import RaysweepError
from raysweep.tasks import DEFAULT_TASK, Task


class Reader:
    """With the purpose "input", gold is no reason to refuse a file, and a long sentence comes in pieces."""

    def __init__(
        self, task: Task = DEFAULT_TASK, columns: ColumnNames | None = None, purpose: Purpose = "gold"
    ) -> None:
        self.finder = ColumnFinder(task, columns, purpose)
        self._notices: list[str] = []
        self._wnut_languages: set[str | None] = set()

    @property
    def notices(self) -> list[str]:
        """Whole once the sentences have been read."""
        return [*self._notices, *self.finder.notices]

    def split(self, path: Path) -> Iterator[Sentence]:
        """The sentences of a file, or of a folder that holds one split, such as Hugging Face's `test/`."""
        check_readable(path)
        found = self._split_files(path) if path.is_dir() else [SplitFiles("", True, paths=[path])]
        if self.finder.purpose != "predictions":
            self._find_wnut_languages(found, path)
        return chain.from_iterable(map(self._sentences, found))

    def is_lowercased(self, sentence: Sentence) -> bool:
        return bool(sentence.wnut) and sentence.label in self._wnut_languages

    def _split_files(self, folder: Path) -> list[SplitFiles]:
        found, notices = find_files(folder, self.finder.task)
        names = sorted({files.split for files in found})
        if len(names) > 1:
            raise RaysweepError(
                f"{folder} holds several splits ({', '.join(names)}). Name one split's file or folder."
            )
        if len({canonical_code(files.language or "") for files in found}) < len(found):
            raise RaysweepError(
                f"{folder} holds a language's {names[0]} split more than once. Name one file."
            )
        self._notices += notices
        return found

    def _find_wnut_languages(self, found: list[SplitFiles], path: Path) -> None:
        """A pass of its own, which ends at a file's first record unless that has WNUT-2015's keys."""
        capitals: dict[str | None, Capitals] = defaultdict(Capitals)
        for files in found:
            if holds_records(files.paths[0]) and files.paths[0].is_file():
                for sentence in takewhile(lambda sentence: sentence.wnut, self._as_written(files)):
                    capitals[sentence.label].add(sentence)
        self._wnut_languages = {language for language, counted in capitals.items() if counted.is_wnut}
        if self._wnut_languages:
            self._notices.append(lowercasing_notice(path))

    def _as_written(self, files: SplitFiles) -> Iterator[Sentence]:
        named, first = files.language, files.paths[0]
        if not named and self.finder.purpose == "input" and first.is_file():
            named = language_of(first, self.finder.task)
        sentences = chain.from_iterable(read_file(path, self.finder) for path in files.paths)
        return (sentence._replace(named=named) for sentence in sentences) if named else sentences

    def _sentences(self, files: SplitFiles) -> Iterator[Sentence]:
        # A line that inserts a word gives a model nothing to read. A record keeps its length, for Codabench.
        drop_insertions = self.finder.purpose == "input" and not holds_records(files.paths[0])
        for sentence in self._as_written(files):
            if drop_insertions and not all(sentence.words):
                sentence = sentence._replace(pairs=[pair for pair in sentence.pairs if pair[0]])
            yield sentence.lowercased() if self.is_lowercased(sentence) else sentence


def is_tokenized(path: Path) -> bool:
    """Whether this is a corpus, and not running text: by its ending, or by lines of a word and its gold."""
    if path.is_dir() or has_known_format(path):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = next(read_pieces(stream, path), "")
    lines = islice(filter(str.strip, start.splitlines()), SAMPLE_ROWS)
    rows = [line.strip(" ").rstrip("\t").split("\t") for line in lines]
    pairs = [cells[:2] for cells in rows if len(cells) > 1]
    return 2 * len(pairs) > len(rows) and not any(map(mostly_phrases, zip(*pairs, strict=True)))
