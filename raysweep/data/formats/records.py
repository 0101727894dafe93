"""A record to a sentence or an item, whichever file it came from."""

import reprlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from raysweep.data.formats.columns import ColumnFinder
from raysweep.data.formats.pairs import align, align_text, item_pair, split_words
from raysweep.data.sentence import Location, Sentence, WnutKeys
from raysweep.errors import RaysweepError

Records = Iterator[tuple[Any, Location]]

_KEY_SETS = 64  # remembered at a time


class _Keys(NamedTuple):
    raw: str
    gold: str | None
    features: str | None
    lang: str | None
    wnut: WnutKeys


def to_sentences(records: Records, finder: ColumnFinder) -> Iterator[Sentence]:
    known: dict[tuple[str, ...], _Keys] = {}
    first = None
    for record, location in records:
        if not isinstance(record, dict):
            raise location.error('this is not a record like {"raw": ["u", "r"], "norm": ["you", "are"]}.')
        names = tuple(record)
        if names not in known:
            if len(known) == _KEY_SETS:
                known.clear()
            known[names] = keys = _find_keys(names, location, finder)
            first = first or keys
            if finder.purpose == "predictions" and keys.gold != first.gold:
                raise location.error(
                    f"the first record's predictions are under {first.gold!r}, and this one's under "
                    f"{keys.gold!r}. Give every record the same keys."
                )
        yield _sentence(record, known[names], location, finder)


def _find_keys(names: tuple[str, ...], location: Location, finder: ColumnFinder) -> _Keys:
    columns = finder.by_name(names, location, needs_gold=False)
    raw = names[columns.raw]
    gold, features, lang = (None if column is None else names[column] for column in columns[1:])
    wnut = WnutKeys.NONE
    if raw.lower() == "input" and (gold or "output").lower() == "output" and finder.task.edits_text:
        wnut = WnutKeys.INPUT_AND_TWEET_ID if "tid" in map(str.lower, names) else WnutKeys.INPUT
    return _Keys(raw, gold, features, lang, wnut)


def _sentence(record: dict[str, Any], keys: _Keys, location: Location, finder: ColumnFinder) -> Sentence:
    strict = finder.purpose != "input"
    gold = None
    if keys.gold and (record[keys.gold] is not None or finder.purpose == "predictions"):
        try:
            gold = _words(record, keys.gold, location)
        except RaysweepError:
            if strict:
                raise
    raw = _words(record, keys.raw, location)
    text = record[keys.raw]
    if not finder.task.edits_text:
        if not isinstance(text, str):
            raise location.error(f"{keys.raw} must be a string, not {reprlib.repr(text)}.")
        features = ";".join(_words(record, keys.features, location)) if keys.features else ""
        pairs = [item_pair(finder.task, text.strip(" "), " ".join(gold or ()), features, location)]
    elif isinstance(text, str) and not (keys.gold and isinstance(record[keys.gold], list)):
        pairs = align_text(text, " ".join(gold or ()), location, strict=strict)
    else:
        pairs = align(raw, gold, location, strict=strict)
    language = record[keys.lang] if keys.lang else None
    if keys.lang and not (language and isinstance(language, str)):
        raise location.error(f"{keys.lang} must be a language code, not {reprlib.repr(language)}.")
    return Sentence(pairs, language, location, wnut=keys.wnut)


def _words(record: dict[str, Any], key: str, location: Location) -> list[str]:
    value = record[key]
    words = split_words(value) if isinstance(value, str) else value
    if not isinstance(words, list):
        raise location.error(
            f"{key} must be a list of strings, not {reprlib.repr(value)}. "
            'From pandas, save JSON with orient="records".'
        )
    try:
        "".join(words).encode()
    except TypeError:
        wrong = next(word for word in words if not isinstance(word, str))
        raise location.error(
            f"{key} holds {reprlib.repr(wrong)}, which is not a string. "
            "Words such as NA, null and 007 must be saved as text, and a merge as an empty string."
        ) from None
    except UnicodeEncodeError:
        raise location.error(f"{key} holds half of a surrogate pair, which is not UTF-8 text.") from None
    return words
