"""From a name or a folder to a corpus."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from raysweep.collector import collector_paused
from raysweep.data.codes import canonical_code, find_code, plain_spelling, spell_code, without_size
from raysweep.data.corpus import Corpus
from raysweep.data.demo import demo_releases
from raysweep.data.folders import SplitFiles, find_files, root_language
from raysweep.data.formats import may_name_languages, read_file
from raysweep.data.formats.columns import ColumnFinder, ColumnNames
from raysweep.data.formats.pairs import SAMPLE_ROWS
from raysweep.data.sentence import GoldCheck, Sentence, WnutKeys, all_pairs
from raysweep.data.sizes import choose_sizes
from raysweep.data.splits import Release, require_training
from raysweep.data.wnut import Capitals, lowercasing_notice
from raysweep.errors import RaysweepError
from raysweep.paths import expand_home
from raysweep.tasks import DEFAULT_TASK, Task, get_task

_LONGEST_SYMBOL = 3  # characters that a phone commonly takes, as t͡ʃ does


class Releases(NamedTuple):
    languages: dict[str, Release]
    notices: tuple[str, ...] = ()


@collector_paused()  # reading makes millions of objects and no cycle: searching them doubles its time
def load_corpus(
    source: str | Path,
    languages: Sequence[str] | None = None,
    *,
    task: str = DEFAULT_TASK.name,
    columns: ColumnNames | None = None,
) -> Corpus:
    """`source` is the str "demo", the str "multilexnorm" (downloaded if need be), or a folder.

    The corpus's keys are its sorted codes, whichever spelling `languages` has: see `codes.find_code`.
    """
    chosen = get_task(task)
    releases, notices = read_releases(corpus_folder(source, chosen), languages, task=chosen, columns=columns)
    with _explained_by(notices):
        require_training(releases.values())
        return Corpus({code: release.language() for code, release in releases.items()}, chosen, notices)


def corpus_folder(source: str | Path, task: Task = DEFAULT_TASK) -> Path | None:
    """Where a corpus's files are. The built-in one has none."""
    if source in ("demo", "multilexnorm") and task != DEFAULT_TASK:
        raise RaysweepError(f"{source} is no corpus for {task.name}. Give its folder, as with --data DIR.")
    if source == "demo":
        return None
    if source == "multilexnorm":
        from raysweep.data.download import fetch

        return fetch()
    return expand_home(source)


def read_releases(
    folder: Path | None,
    languages: Sequence[str] | None = None,
    *,
    task: Task = DEFAULT_TASK,
    columns: ColumnNames | None = None,
) -> Releases:
    finder = ColumnFinder(task, columns)
    releases, notices = (
        Releases(demo_releases()) if folder is None else _read_folder(folder, languages, finder)
    )
    codes = {name: find_code(name, releases) for name in (releases if languages is None else languages)}
    with _explained_by(notices):
        if missing := [name for name, code in codes.items() if code is None]:
            raise RaysweepError(
                f"{folder or 'The demo corpus'} has no data for {', '.join(missing)}; "
                f"it has {', '.join(sorted(releases))}. Change `languages`, or give a corpus with --data DIR."
            )
        if not codes:
            raise RaysweepError(
                f"{folder} holds no words." if languages is None else "`languages` names none."
            )
    chosen = {code: releases[code] for code in sorted(filter(None, codes.values()))}
    _check_codes(chosen, folder)
    return Releases(chosen, notices)


def _check_codes(codes: Iterable[str], folder: Path | None) -> None:
    seen: dict[str, str] = {}
    for code in codes:
        if re.search(r"[+\s/\\]|^\.|^$", code) or not code.isprintable():
            raise RaysweepError(
                f"{folder}: {code!r} cannot be a language code, which has no space, plus or slash. "
                "Rename its folder or file, or mend its lang column."
            )
        first = seen.setdefault(canonical_code(plain_spelling(code)), code)
        if first != code:
            raise RaysweepError(
                f"{folder}: the languages {first!r} and {code!r} look alike. Spell them alike."
            )


@contextmanager
def _explained_by(notices: Sequence[str]) -> Iterator[None]:
    """A split or a language is often missing because its file was not read."""
    try:
        yield
    except RaysweepError as error:
        raise RaysweepError("\n".join([str(error), *notices])) from None


def _read_folder(root: Path, languages: Sequence[str] | None, finder: ColumnFinder) -> Releases:
    found, notices = find_files(root, finder.task)
    releases: dict[str, Release] = {}  # by canonical code, so that two spellings are one language
    wanted = {canonical_code(code) for name in languages or () for code in (name, without_size(name)[0])}

    def release_of(name: str) -> Release:
        return releases.setdefault(canonical_code(name), Release(spell_code(name, finder.task)))

    def is_wanted(name: str) -> bool:
        return languages is None or canonical_code(name) in wanted

    found, competing, passed_over = choose_sizes(found, languages or (), root)
    notices += [f"{path} is not used: it is for another size of training set." for path in passed_over]
    for name, sizes in competing.items():
        release_of(name).competing = sizes
    for files in found:
        # A file whose path alone gives its language need not be read unless that language is wanted.
        if files.language and not is_wanted(files.language) and not may_name_languages(files.paths[0]):
            release_of(files.language)
            continue
        for name, sentences in _by_language(files, root, finder).items():
            release = release_of(name)
            if is_wanted(name):
                _add(release, files.split, sentences, finder.task)
    for release in releases.values():
        if _lowercase_wnut(release):
            notices.append(lowercasing_notice(release.code))
        notices += _doubts(release, finder.task)
    return Releases({release.code: release for release in releases.values()}, (*notices, *finder.notices))


def _doubts(release: Release, task: Task) -> Iterator[str]:
    if inserted := release.inserted.total():
        yield f"{release.code}: {inserted:,} word(s) of the gold have no raw word and are left out."
    if task.edits_text and (phrases := _phrases(release)):
        yield (
            f"{release.code}: {len(phrases):,} changed word(s) hold a space, such as {phrases[0][:80]!r}. "
            "Each counts as one word: check for a missing tab, and save whole sentences in JSON Lines."
        )
    golds = [gold for _, gold in islice(all_pairs(release.gold.get("train", ())), SAMPLE_ROWS)]
    unsplit = [gold for gold in golds if len(gold) > _LONGEST_SYMBOL and len(task.target_symbols(gold)) == 1]
    if 2 * len(unsplit) > len(golds):
        yield (
            f"{release.code}: gold such as {unsplit[0][:80]!r} is read as one symbol. Put spaces between its "
            "symbols, or, if the columns are the other way round, pass --columns raw=2,gold=1."
        )


def _phrases(release: Release) -> list[str]:
    pairs = all_pairs(chain.from_iterable(release.gold.values()))
    return [raw for raw, gold in pairs if " " in raw and raw != gold and raw.strip(" ")]


def _by_language(files: SplitFiles, root: Path, finder: ColumnFinder) -> dict[str, list[Sentence]]:
    groups: dict[str, list[Sentence]] = defaultdict(list)
    codes: dict[str | None, str] = {}
    spellings: dict[str, str] = {}  # the first of each language
    for sentence in chain.from_iterable(read_file(path, finder) for path in files.paths):
        if sentence.pairs:
            if sentence.language not in codes:
                name = (sentence.language or files.language or "").strip()
                codes[sentence.language] = spellings.setdefault(canonical_code(name), name)
            groups[codes[sentence.language]].append(sentence)
    if not groups:
        raise RaysweepError(f"{files.paths[0]} holds no words. Fill it or remove it.")
    if "" not in groups:
        return groups
    if len(groups) > 1:
        raise groups[""][0].location.error("this sentence has no lang, though others have.")
    is_english = groups[""][0].wnut == WnutKeys.INPUT_AND_TWEET_ID
    return {"en" if is_english else root_language(root): groups[""]}


def _add(release: Release, split: str, sentences: list[Sentence], task: Task) -> None:
    path = sentences[0].location.path
    is_masked = GoldCheck(task, sentences).is_masked()
    sentences, inserted = _without_insertions(sentences)
    if not sentences:
        raise RaysweepError(f"{path} holds no raw words for {release.code}: its first column is empty.")
    if is_masked:
        release.masked.setdefault(split, sentences)
    elif split not in release.gold:
        release.gold[split], release.inserted[split] = sentences, inserted
    elif [s.pairs for s in release.gold[split]] != [s.pairs for s in sentences]:
        raise RaysweepError(
            f"{release.gold[split][0].location.path} and {path} both hold the {split} split "
            f"of {release.code}, and they differ. Remove one, or name a folder with only one."
        )


def _without_insertions(sentences: list[Sentence]) -> tuple[list[Sentence], int]:
    """Gold with no raw word cannot be normalized word by word."""
    inserted = sum(1 for sentence in sentences for raw, gold in sentence.pairs if not raw and gold)
    if inserted:
        kept = ([(raw, gold) for raw, gold in sentence.pairs if raw or not gold] for sentence in sentences)
        sentences = [s._replace(pairs=pairs) for s, pairs in zip(sentences, kept, strict=True) if pairs]
    return sentences, inserted


def _lowercase_wnut(release: Release) -> bool:
    """Both sides, as MultiLexNorm did with that corpus."""
    splits = [*release.gold.values(), *release.masked.values()]
    if not any(sentences[0].wnut for sentences in splits):
        return False
    if not Capitals(chain.from_iterable(release.gold.values())).is_wnut:
        return False
    for sentences in splits:
        sentences[:] = [sentence.lowercased() if sentence.wnut else sentence for sentence in sentences]
    return True
