"""WNUT-2015 lowercased its gold but not its input, and scored without case: a capital is no edit there."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from raysweep.data.corpus import Pair
from raysweep.data.formats.norm import SAMPLE_ROWS
from raysweep.data.sentence import Sentence, all_pairs, lowercase


def gold_is_lowercased(pairs: Iterable[Pair]) -> bool:
    """Real corpora edit case too, but keep most of their capitals."""
    raw_capitals = gold_capitals = 0
    for raw, gold in pairs:
        raw_capitals += raw != raw.lower()
        gold_capitals += gold != gold.lower()
    return 10 * gold_capitals < raw_capitals


def without_false_edits(sentences: Iterator[Sentence], *, has_tweet_ids: bool) -> Iterator[Sentence]:
    """Lowercases both sides, as MultiLexNorm did with this corpus, unless the gold has case of its own."""
    head = list(islice(sentences, SAMPLE_ROWS))
    masked = not any(gold for _, gold in all_pairs(head))
    lowercased = has_tweet_ids if masked else gold_is_lowercased(all_pairs(head))
    for sentence in chain(head, sentences):
        yield sentence._replace(
            pairs=lowercase(sentence.pairs) if lowercased else sentence.pairs,
            language=sentence.language or ("en" if has_tweet_ids else None),
        )
