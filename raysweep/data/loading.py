"""From a name or a folder to a corpus."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from raysweep.data.codes import canonical_code
from raysweep.data.corpus import Corpus
from raysweep.data.demo import demo_releases
from raysweep.data.layout import SplitFiles, find_files
from raysweep.data.sentence import GoldCheck, Sentence
from raysweep.data.splits import Release
from raysweep.errors import RaysweepError


def load_corpus(source: str | Path, languages: Sequence[str] | None = None) -> Corpus:
    """`source` is the str "demo", the str "multilexnorm" (downloaded if need be), or a folder.

    The corpus's keys are sorted canonical codes: asked for `tur`, it holds `tr`.
    """
    releases = read_releases(corpus_folder(source), languages)
    return Corpus({code: release.language() for code, release in releases.items()})


def corpus_folder(source: str | Path) -> Path | None:
    """Where a corpus's files are. The built-in one has none."""
    if source == "demo":
        return None
    if source == "multilexnorm":
        from raysweep.data.download import fetch

        return fetch()
    return Path(source).expanduser()


def read_releases(folder: Path | None, languages: Sequence[str] | None = None) -> dict[str, Release]:
    wanted = None if languages is None else set(map(canonical_code, languages))
    releases = demo_releases() if folder is None else _read_folder(folder, wanted)
    codes = sorted(releases if wanted is None else wanted)
    if missing := [code for code in codes if code not in releases]:
        raise RaysweepError(
            f"{folder or 'The demo corpus'} has no data for {', '.join(missing)}; "
            f"it has {', '.join(sorted(releases))}. Change `languages`, or give a corpus with --data DIR."
        )
    if not codes:
        raise RaysweepError(f"{folder or 'The list of languages'} holds no words.")
    for code in codes:
        if re.search(r"[+\s/\\]|^\.|^$", code):
            raise RaysweepError(
                f"{folder}: {code!r} cannot be a language code, which has no space, plus or slash."
            )
    return {code: releases[code] for code in codes}


def _read_folder(root: Path, wanted: set[str] | None) -> dict[str, Release]:
    releases: dict[str, Release] = {}
    for files in find_files(root).found:
        # Only the folder can name the language of a .norm file, so one that is not wanted need not be read.
        code = files.language
        if code and wanted is not None and code not in wanted and ".norm" in files.paths[0].suffixes:
            releases.setdefault(code, Release(code))
            continue
        for code, sentences in _by_language(files, root).items():
            release = releases.setdefault(code, Release(code))
            if wanted is None or code in wanted:
                _add(release, files.split, sentences)
    return releases


def _by_language(files: SplitFiles, root: Path) -> dict[str, list[Sentence]]:
    """Files that no folder or column assigns to a language take the name of the corpus folder."""
    groups: dict[str, list[Sentence]] = defaultdict(list)
    for sentence in files.read():
        if sentence.pairs:
            groups[canonical_code(sentence.language or "")].append(sentence)
    if not groups:
        raise RaysweepError(f"{files.paths[0]} holds no words. Fill it or remove it.")
    if "" not in groups:
        return groups
    if len(groups) > 1:
        raise groups[""][0].place.error("this sentence has no lang, though others have.")
    return {canonical_code(root.resolve().name): groups[""]}


def _add(release: Release, split: str, sentences: list[Sentence]) -> None:
    if GoldCheck(sentences).is_masked():
        release.masked.setdefault(split, sentences)
        return
    earlier = release.gold.setdefault(split, sentences)
    if earlier is not sentences and [s.pairs for s in earlier] != [s.pairs for s in sentences]:
        raise RaysweepError(
            f"{earlier[0].place.path} and {sentences[0].place.path} both hold the {split} split "
            f"of {release.code}, and they differ. Remove one, or name a folder with only one."
        )
