"""Finds a corpus's files in a folder, and reads the split and the language from their paths."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from raysweep.data.codes import SIZES, canonical_code, common_code, is_multilexnorm_code, without_size
from raysweep.data.formats import LFS_POINTER, has_known_format
from raysweep.errors import RaysweepError
from raysweep.paths import MARKER
from raysweep.tasks import Task

SPLITS = ("train", "dev", "test")
_SPLIT_NAMES = {"train": "train", "test": "test"} | dict.fromkeys(
    ["dev", "validation", "valid", "val"], "dev"
)
_MORE_SPLIT_NAMES = _SPLIT_NAMES | {"trn": "train", "tst": "test", "gold": "test"}
_SPLIT = "|".join(_SPLIT_NAMES)
_SHARD = r"-\d+-of-(?P<shards>\d+)(-[0-9a-f]+)?"
_ENDING = r"\.(norm(\.masked)?(\.txt)?|csv|tsv|jsonl?|parquet|arrow)"  # Notepad and browsers add `.txt`
# `train_data` and `test_truth` are WNUT-2015's names.
_STANDARD = re.compile(rf"(?P<split>{_SPLIT})(_data|_truth)?({_SHARD})?{_ENDING}", re.I)
_IN_SPLIT_FOLDER = re.compile(rf"(data{_SHARD}|\d+)\.(arrow|parquet)", re.I)
# train.txt, fre_train.tsv, spanish-ps16.dev.txt, fra.covered.tst, ang.gold, old-english-train-high
_OTHER = re.compile(
    rf"((?P<name>.+?)[._-])??((un)?covered[._-])?(?P<split>{_SPLIT}|trn|tst|(?<=\.)gold$)"
    rf"([_-](?P<size>{SIZES}))?({_SHARD})?({_ENDING}|\.txt)?",
    re.I,
)
_NOT_A_LANGUAGE = re.compile(rf"data|default|(original|new)_languages|({_SPLIT})(_masked)?", re.I)
# What systems, editors, authors and Hugging Face leave beside the data, and one release's stale copy.
_NO_DATA = re.compile(
    r"\..*|~\$.*|__macosx|__pycache__|thumbs\.db|desktop\.ini|(readme|licen[cs]e|copying)(\.\w+)?"
    r"|.*\.(md|pdf|py|sh|ya?ml)|cache-.*\.arrow|(state|dataset_(dict|infos?)|download)\.json|.*_languages_rm",
    re.I,
)
_MAX_DEPTH = 5
_MAX_NAMED = 40  # files that are not read; the rest are counted
_NAMING = (
    "Files are named train, dev or test, as in en/train.norm, fre_train.tsv or ang.dev, and may end in "
    ".norm, .txt, .csv, .tsv, .json, .jsonl, .parquet or .arrow."
)


@dataclass
class SplitFiles:
    """One file, or the shards of one, that holds a split of one language or of several."""

    split: str
    standard: bool  # named as in en/train.norm, which leaves no doubt that it is part of the corpus
    name: str | None = None  # what stands before the split in the file's name
    size: str | None = None  # of a training set, as in ang_small.train
    shards: int | None = None
    language: str | None = None  # as its path spells it; a record's own `lang` goes before it
    paths: list[Path] = field(default_factory=list)


class CorpusFiles(NamedTuple):
    found: list[SplitFiles]
    notices: list[str]


def find_files(root: Path, task: Task) -> CorpusFiles:
    if not root.is_dir():
        raise RaysweepError(f"{root} is not a folder. A corpus is a folder with files such as en/train.norm.")
    unread: dict[Path, str] = {}
    found = []
    for folder, paths in _walk(root, _MAX_DEPTH, unread):
        found += _files_in(paths, _language_of(folder.relative_to(root)), task, unread)
    found = _without_rivals(found, root, unread)
    for files in found:
        if files.shards and len(files.paths) != files.shards:
            raise RaysweepError(
                f"{files.paths[0]} is one of {files.shards} shards, but {len(files.paths)} are in its folder."
            )
    notices = [f"{path} is not used: {why}." for path, why in sorted(unread.items())[:_MAX_NAMED]]
    if len(unread) > _MAX_NAMED:
        notices.append(f"{len(unread) - _MAX_NAMED:,} more files in {root} are not used.")
    if not found:
        raise RaysweepError("\n".join([f"{root} holds no corpus. {_NAMING}", *notices[:5]]))
    return CorpusFiles(found, notices)


def root_language(root: Path) -> str:
    """For files that neither their path in the corpus nor a column assigns: the corpus folder's name."""
    return re.sub(r"[+\s]+", "_", root.resolve().name.strip())


def language_of(path: Path, task: Task) -> str | None:
    """What the path of a file that is given alone says. Its folder may be any, such as Downloads."""
    path = path.absolute()
    folder = _language_of(path.parent)
    files = _parse(path)
    if files is None or files.name is None:
        return folder
    if common_code(files.name) and not (folder and (is_multilexnorm_code(folder) or common_code(folder))):
        return files.name
    names = {other.name for other in map(_parse, path.parent.iterdir()) if other and other.name}
    return _named_language(files.name, folder, len(names) == 1, task)


def _walk(folder: Path, depth: int, unread: dict[Path, str]) -> Iterator[tuple[Path, list[Path]]]:
    paths = [path for path in sorted(folder.iterdir()) if not _NO_DATA.fullmatch(path.name)]
    yield folder, [path for path in paths if not path.is_dir()]
    for path in filter(Path.is_dir, paths):
        if (path / MARKER).exists():
            continue  # a sweep's own output
        if path.is_symlink() and folder.resolve().is_relative_to(path.resolve()):
            unread[path] = "it links to a folder that holds it"
        elif depth:
            yield from _walk(path, depth - 1, unread)
        else:
            unread[path] = f"it lies more than {_MAX_DEPTH} folders deep"


def _parse(path: Path) -> SplitFiles | None:
    if match := _STANDARD.fullmatch(path.name):
        files = SplitFiles(_SPLIT_NAMES[match["split"].lower()], standard=True)
    elif match := _IN_SPLIT_FOLDER.fullmatch(path.name):
        if (folder := path.absolute().parent.name.lower()) not in _SPLIT_NAMES:
            return None
        files = SplitFiles(_SPLIT_NAMES[folder], standard=True)
    elif match := _OTHER.fullmatch(path.name):
        name, size = without_size(match["name"] or "")
        if name.lower() in _MORE_SPLIT_NAMES:  # train_dev.csv and dev.gold are neither's file
            return None
        files = SplitFiles(
            _MORE_SPLIT_NAMES[match["split"].lower()], False, size=(match["size"] or "").lower() or size
        )
        files.name = None if not name or _NOT_A_LANGUAGE.fullmatch(name) else name
    else:
        return None
    files.shards = int(match["shards"]) if match["shards"] else None
    return files


def _files_in(paths: list[Path], folder: str | None, task: Task, unread: dict[Path, str]) -> list[SplitFiles]:
    groups: dict[str, SplitFiles] = {}
    for path in paths:
        files = _parse(path)
        if not path.exists() and not files:  # one that names a split is refused when it is read
            unread[path] = "it is a link to something that does not exist"
        elif not files:
            unread[path] = "its name gives no split, or has an ending that raysweep does not read"
        elif path.exists() and not has_known_format(path) and not _has_tabs(path):
            unread[path] = "it has no columns separated by tabs"
        else:
            whole = path.suffix if _IN_SPLIT_FOLDER.fullmatch(path.name) else re.sub(_SHARD, "", path.name)
            groups.setdefault(whole, files).paths.append(path)
    names = {files.name for files in groups.values() if files.name}
    for files in groups.values():
        files.language = _named_language(files.name, folder, len(names) == 1, task) if files.name else folder
        if (
            not folder
            and len(names) == 1
            and _is_named_after(files.name, own := paths[0].parent.resolve().name)
        ):
            files.language = own  # one language's folder, given as the corpus
    return list(groups.values())


def _has_tabs(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(1 << 16)
    return b"\t" in start or start.startswith(LFS_POINTER)


def _named_language(name: str, folder: str | None, alone: bool, task: Task) -> str:
    """A folder names its one corpus, and files name several. Word lists also lie in folders by family."""
    is_corpus_name = task.edits_text and not is_multilexnorm_code(name)
    return folder if folder and alone and (_is_named_after(name, folder) or is_corpus_name) else name


def _is_named_after(name: str | None, folder: str) -> bool:
    """As fr_train.norm is after fr, and icelandic-icepahc.dev.txt after icelandic."""
    if name is None:
        return False
    return canonical_code(name) == canonical_code(folder) or bool(
        re.match(rf"{re.escape(folder)}[._-]", name, re.I)
    )


def _without_rivals(found: list[SplitFiles], root: Path, unread: dict[Path, str]) -> list[SplitFiles]:
    """Beside standard names, another one is more often a draft or a system's output than the corpus."""
    taken: dict[str, dict[str, Path]] = defaultdict(dict)  # by language and split
    folders = set()
    for files in found:
        if files.standard:
            taken[canonical_code(files.language or "")][files.split] = files.paths[0]
            folders.add(files.paths[0].parent)
    kept = []
    for files in found:
        path = files.paths[0]
        folder = _language_of(path.parent.relative_to(root))
        rivals = taken.get(canonical_code(files.language or ""), {})
        is_own = not files.name or (folder and canonical_code(files.name) == canonical_code(folder))
        stands_apart = folder and not rivals and path.parent not in folders
        if files.standard or not taken or (files.split not in rivals and (is_own or stands_apart)):
            kept.append(files)
            continue
        why = f"if it is part of the corpus, name it like the others, by its split ({files.split}) alone"
        if files.split in rivals:
            why = f"{rivals[files.split]} is the {files.split} split"
        unread.update(dict.fromkeys(files.paths, why))
    return kept


def _language_of(folder: Path) -> str | None:
    names = [name for name in folder.parts if name != folder.anchor and not _NOT_A_LANGUAGE.fullmatch(name)]
    return names[-1] if names else None
