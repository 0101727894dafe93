"""Finds a corpus's files in a folder, and reads the split and the language from their paths."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from raysweep.data.codes import canonical_code
from raysweep.data.formats import has_known_format, read_file
from raysweep.data.sentence import Sentence
from raysweep.errors import RaysweepError

SPLITS = ("train", "dev", "test")
_SPLIT_NAMES = {"train": "train", "test": "test"} | dict.fromkeys(
    ["dev", "validation", "valid", "val"], "dev"
)
_SPLIT = "|".join(_SPLIT_NAMES)
_SHARD = r"-\d+-of-(?P<shards>\d+)(-[0-9a-f]+)?"
# `train_data` and `test_truth` are WNUT-2015's names; Notepad and browsers add `.txt`.
_NAMED_BY_SPLIT = re.compile(
    rf"(?P<stem>(?P<split>{_SPLIT})(_data|_truth)?)({_SHARD})?"
    r"(?P<ending>\.(norm(\.masked)?(\.txt)?|csv|tsv|jsonl?|parquet|arrow))"
)
_IN_SPLIT_FOLDER = re.compile(rf"(data{_SHARD}|\d+)(?P<ending>\.(arrow|parquet))")
_NOT_A_LANGUAGE = re.compile(rf"data|default|(original|new)_languages|({_SPLIT})(_masked)?")
# What systems, editors and Hugging Face leave beside the data, and a stale copy that one release has.
_NO_DATA = re.compile(
    r"\..*|~\$.*|__macosx|cache-.*\.arrow|(state|dataset_(dict|infos?)|download)\.json|.*_languages_rm"
)
_MAX_DEPTH = 5


@dataclass
class SplitFiles:
    """One file, or the shards of one, that holds a split of one language or of several."""

    split: str
    language: str | None  # the folder's; a record's own `lang` goes before it
    paths: list[Path] = field(default_factory=list)

    def read(self, *, predictions: bool = False) -> Iterator[Sentence]:
        return chain.from_iterable(
            read_file(path, self.language, predictions=predictions) for path in self.paths
        )


@dataclass(frozen=True)
class Layout:
    found: list[SplitFiles]
    unused: list[Path]  # files in a known format whose names give no split


def find_files(root: Path) -> Layout:
    if not root.is_dir():
        raise RaysweepError(f"{root} is not a folder. A corpus is a folder with files such as en/train.norm.")
    groups: dict[tuple[Path, str, str], SplitFiles] = {}
    shards: dict[tuple[Path, str, str], int] = {}
    unused = []
    for path in _walk(root, _MAX_DEPTH):
        name = path.name.lower()
        if match := _NAMED_BY_SPLIT.fullmatch(name):
            stem, split = match["stem"], _SPLIT_NAMES[match["split"]]
        elif (match := _IN_SPLIT_FOLDER.fullmatch(name)) and (folder_split := _split_of(path.parent)):
            stem, split = "", folder_split
        else:
            unused.append(path)
            continue
        key = (path.parent, stem, match["ending"])
        groups.setdefault(key, SplitFiles(split, _language_of(path.relative_to(root)))).paths.append(path)
        if match["shards"]:
            shards[key] = int(match["shards"])
    for key, expected in shards.items():
        paths = groups[key].paths
        if len(paths) != expected:
            raise RaysweepError(
                f"{paths[0]} is one of {expected} shards, but {len(paths)} are in its folder."
            )
    if not groups:
        raise RaysweepError(
            f"{root} holds no corpus. Files are named train, dev or test, as in en/train.norm, "
            "and end in .norm, .csv, .tsv, .json, .jsonl, .parquet or .arrow."
        )
    return Layout(list(groups.values()), unused)


def read_split(path: Path, *, predictions: bool = False) -> Iterator[Sentence]:
    """The sentences of a file, or of a folder that holds one split, such as Hugging Face's `test/`."""
    if not path.is_dir():
        return read_file(path, predictions=predictions)
    found = find_files(path).found
    names = sorted({files.split for files in found})
    if len(names) > 1:
        raise RaysweepError(
            f"{path} holds several splits ({', '.join(names)}). Name one split's file or folder."
        )
    if len({files.language for files in found}) < len(found):
        raise RaysweepError(f"{path} holds a language's {names[0]} split more than once. Name one file.")
    return chain.from_iterable(files.read(predictions=predictions) for files in found)


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if _NO_DATA.fullmatch(path.name.lower()):
            continue
        if path.is_dir():
            if depth:
                yield from _walk(path, depth - 1)
        elif has_known_format(path):
            yield path


def _split_of(folder: Path) -> str | None:
    return _SPLIT_NAMES.get(folder.absolute().name.lower())


def _language_of(relative: Path) -> str | None:
    names = [name for name in relative.parent.parts if not _NOT_A_LANGUAGE.fullmatch(name.lower())]
    return canonical_code(names[-1]) if names else None
