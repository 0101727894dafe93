"""What a corpus holds, and what in it will bend or limit a sweep's scores."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from raysweep.collector import collector_paused
from raysweep.data.corpus import Corpus, Language, Split
from raysweep.data.folders import SPLITS
from raysweep.data.formats.columns import ColumnNames
from raysweep.data.loading import corpus_folder, read_releases
from raysweep.data.paper import PUBLISHED
from raysweep.data.sentence import all_pairs
from raysweep.data.splits import Part, Release, require_training
from raysweep.data.vocabulary import Vocabulary
from raysweep.data.wnut import Capitals
from raysweep.errors import RaysweepError
from raysweep.study.space import MAX_LANGUAGES
from raysweep.tasks import DEFAULT_TASK, Task, get_task
from raysweep.trainers.lookup import lookup_table, score_table

_LONG_WORDS_SHOWN = 3


@collector_paused()
def check(
    source: str | Path,
    languages: Sequence[str] | None = None,
    *,
    task: str = DEFAULT_TASK.name,
    columns: ColumnNames | None = None,
) -> dict[str, Any]:
    """Audits "demo", "multilexnorm" or a folder. `errors` says why `load_corpus` would refuse it."""
    chosen = get_task(task)
    folder = corpus_folder(source, chosen)
    releases, notices = read_releases(folder, languages, task=chosen, columns=columns)
    parts, errors = _parts(releases)
    corpus = Corpus({code: releases[code].language() for code in parts}, chosen)
    audits, warnings = {}, list(notices)
    for code, release in releases.items():
        splits = {}
        if code in parts:
            splits = _splits(parts[code], corpus.languages[code], corpus.vocabulary)
            warnings += [
                f"{code}: {warning}" for warning in _warnings(corpus.languages[code], splits, chosen)
            ]
        audits[code] = _files(release, chosen) | {"splits": splits}
    return {
        "folder": folder and str(folder),
        "task": chosen.name,
        "characters": len(corpus.vocabulary.symbols),
        "languages": audits,
        "warnings": warnings,
        "errors": errors,
    }


def _parts(releases: dict[str, Release]) -> tuple[dict[str, dict[str, Part]], list[str]]:
    """The languages that can be trained on, and why the others cannot."""
    parts, errors = {}, []
    if len(releases) > MAX_LANGUAGES:
        errors.append(
            f"The corpus has {len(releases):,} languages, and a sweep takes at most {MAX_LANGUAGES}. "
            "Choose some under `languages` in the search space, and here with --languages."
        )
    try:
        require_training(releases.values())
    except RaysweepError as error:
        errors.append(str(error))
    for code, release in releases.items():
        if release.has_training_file:
            try:
                parts[code] = release.parts()
            except RaysweepError as error:
                errors.append(str(error))
    return parts, errors


def _files(release: Release, task: Task) -> dict[str, Any]:
    """Counted as in the files, before anything is held out."""
    files = {}
    for name in SPLITS:
        if sentences := release.gold.get(name) or release.masked.get(name):
            files[name] = {
                "paths": list(map(str, dict.fromkeys(sentence.location.path for sentence in sentences))),
                "masked": name not in release.gold,
                "sentences": len(sentences),
                "tokens": sum(len(sentence.pairs) for sentence in sentences),
                "inserted": release.inserted[name],
            }
    train = Split.of(all_pairs(release.gold.get("train", ())))
    baseline = {}
    if task.edits_text and len(train):
        table = lookup_table([train])
        others = (name for name in SPLITS[1:] if name in release.gold)
        baseline = {name: score_table(table, Split.of(all_pairs(release.gold[name]))).err for name in others}
    published = PUBLISHED.get(release.code) if task.edits_text else None
    return {
        "train_tokens": len(train),
        "train_changed": train.changed,
        "test": release.test_source,
        "files": files,
        "lookup_err": baseline,
        "paper": published._asdict() if published else None,
    }


def _splits(parts: dict[str, Part], language: Language, vocabulary: Vocabulary) -> dict[str, dict[str, Any]]:
    earlier: set[tuple[str, ...]] = set()
    splits = {}
    for name, part in parts.items():
        split: Split = getattr(language, name)
        texts = [tuple(sentence.words) for sentence in part.sentences]
        splits[name] = {
            "origin": part.origin,
            "sentences": len(texts),
            "tokens": len(split),
            "changed": split.changed,
            **_out_of_reach(split, vocabulary),
            "shared_sentences": sum(text in earlier for text in texts),
        }
        earlier.update(texts)
    return splits


def _out_of_reach(split: Split, vocabulary: Vocabulary) -> dict[str, Any]:
    """The tokens that a model cannot read or cannot spell."""
    task, known = vocabulary.task, set(vocabulary.symbols)
    too_long = unknown = 0
    examples = []
    for (raw, gold), count in zip(split.pairs, split.counts.tolist(), strict=True):
        source, target = task.source_symbols(raw), task.target_symbols(gold)
        if max(len(source), len(target)) > task.max_symbols:
            too_long += count
            examples.append(raw)
        elif not (known.issuperset(source) and known.issuperset(target)):
            unknown += count
    return {
        "too_long": too_long,
        "too_long_words": examples[:_LONG_WORDS_SHOWN],
        "outside_vocabulary": unknown,
    }


def _warnings(language: Language, splits: dict[str, dict[str, Any]], task: Task) -> list[str]:
    if not task.edits_text:
        return [
            f"{split['too_long']:,} word(s) of the {name} split have more than {task.max_symbols} symbols "
            f"on a side, so they {'are not trained on' if name == 'train' else 'count as wrong'}: "
            + ", ".join(repr(word[:80]) for word in split["too_long_words"])
            for name, split in splits.items()
            if split["too_long"]
        ]
    warnings = [
        f"no word of the {name} split is changed, so it has no ERR and is left out of every mean."
        for name, split in splits.items()
        if name != "train" and not split["changed"]
    ]
    capitals = Capitals()
    capitals.count(language.train.pairs)
    if capitals.gold_is_lowercased:
        warnings.append(
            "the gold is lowercased but the raw words are not, so every capital counts as an "
            "edit. If that is not meant, lowercase the raw words too."
        )
    return warnings
