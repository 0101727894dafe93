"""What a corpus holds, and what in it will bend or limit a sweep's scores."""

from collections import Counter
from pathlib import Path
from typing import Any

from raysweep.data.corpus import Pair
from raysweep.data.formats.wnut import gold_is_lowercased
from raysweep.data.layout import SPLITS, find_files
from raysweep.data.loading import corpus_folder, read_releases
from raysweep.data.paper import PUBLISHED
from raysweep.data.sentence import all_pairs
from raysweep.data.splits import Part, Release, no_training_split
from raysweep.data.vocabulary import MAX_WORD
from raysweep.errors import RaysweepError
from raysweep.scoring import lookup_table, score_table


def check(source: str | Path) -> dict[str, Any]:
    """Audits "demo", "multilexnorm" or a folder. `errors` lists languages that have nothing to train on."""
    folder = corpus_folder(source)
    releases = read_releases(folder)
    parts: dict[str, dict[str, Part]] = {}
    errors: list[str] = []
    warnings: list[str] = []
    if untrained := [code for code, own in releases.items() if "train" not in own.gold | own.masked]:
        errors.append(str(no_training_split(untrained)))
    for code, release in releases.items():
        try:
            parts[code] = {} if code in untrained else release.parts()
        except RaysweepError as error:
            parts[code] = {}
            (warnings if "train" in release.gold else errors).append(str(error))
    pairs = {
        code: {name: Counter(all_pairs(part.sentences)) for name, part in used.items()}
        for code, used in parts.items()
    }
    characters = set("".join(raw + gold for used in pairs.values() for raw, gold in used.get("train", ())))
    languages = {}
    for code, release in releases.items():
        splits = {
            name: _split(parts[code][name], pairs[code][name], characters) | {"shared_sentences": shared}
            for name, shared in _shared_sentences(parts[code]).items()
        }
        languages[code] = _files(release) | {"splits": splits}
        warnings += [
            f"{code}: no word of the {name} split is changed, so it has no ERR and is left out of every mean."
            for name, split in splits.items()
            if name != "train" and not split["changed"]
        ]
        if gold_is_lowercased(pairs[code].get("train", ())):
            warnings.append(
                f"{code}: the gold is lowercased but the raw words are not, so every capital counts as an "
                "edit. If that is not meant, lowercase the raw words too."
            )
    if folder:
        warnings += [f"{path} is not used: its name gives no split." for path in find_files(folder).unused]
    return {
        "folder": folder and str(folder),
        "characters": len(characters),
        "languages": languages,
        "warnings": warnings,
        "errors": errors,
    }


def _files(release: Release) -> dict[str, Any]:
    """Counted as in the files, before anything is held out."""
    pairs = {name: Counter(all_pairs(sentences)) for name, sentences in release.gold.items()}
    train = score_table({}, pairs.get("train", {}))
    table = lookup_table(pairs.get("train", {}))
    files = {}
    for name in SPLITS:
        if sentences := release.gold.get(name) or release.masked.get(name):
            files[name] = {
                "paths": list(dict.fromkeys(str(sentence.place.path) for sentence in sentences)),
                "masked": name not in release.gold,
                "sentences": len(sentences),
                "tokens": sum(len(sentence.pairs) for sentence in sentences),
            }
    published = PUBLISHED.get(release.code)
    return {
        "train_tokens": train.tokens,
        "train_changed": train.changed,
        "test": release.test_source,
        "files": files,
        "lookup_err": {
            name: score_table(table, pairs[name]).err for name in pairs if table and name != "train"
        },
        "paper": published._asdict() if published else None,
    }


def _split(part: Part, pairs: Counter[Pair], characters: set[str]) -> dict[str, Any]:
    changed = too_long = unknown = 0
    for (raw, gold), count in pairs.items():
        changed += count * (raw != gold)
        if max(len(raw), len(gold)) > MAX_WORD:
            too_long += count
        elif not characters.issuperset(raw + gold):
            unknown += count
    return {
        "origin": part.origin,
        "sentences": len(part.sentences),
        "tokens": pairs.total(),
        "changed": changed,
        "too_long": too_long,
        "outside_vocabulary": unknown,
    }


def _shared_sentences(parts: dict[str, Part]) -> dict[str, int]:
    """How many sentences of each split stand, word for word, in an earlier one."""
    earlier: set[tuple[str, ...]] = set()
    shared = {}
    for name, part in parts.items():
        texts = [tuple(sentence.words) for sentence in part.sentences]
        shared[name] = sum(text in earlier for text in texts)
        earlier.update(texts)
    return shared
