"""Which tokens a trial sees: its share of a training budget, and the paper's test sample."""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from raysweep.data.corpus import Corpus, Language, Split
from raysweep.tasks import Pair


def shares(sizes: Mapping[str, int], budget: int) -> dict[str, int]:
    """Equal shares of the budget; what a small language cannot use goes to the others."""
    granted = {}
    for served, code in enumerate(sorted(sizes, key=lambda code: (sizes[code], code))):
        granted[code] = min(sizes[code], budget // (len(sizes) - served))
        budget -= granted[code]
    return granted


def training_tokens(
    corpus: Corpus, subset: Sequence[str], budget: int | None, seed: int
) -> dict[str, NDArray[np.int32]]:
    """Each language's training tokens, as indices into its pairs.

    A share is a prefix of one order per language and seed, so samples nest across k and across budgets.
    """
    tokens = {code: corpus.languages[code].train.tokens for code in subset}
    if budget is None:
        return tokens
    share = shares({code: len(tokens[code]) for code in subset}, budget)
    return {code: _generator(code, seed).permutation(tokens[code])[: share[code]] for code in subset}


def training_sentences(
    corpus: Corpus, subset: Sequence[str], budget: int | None, seed: int
) -> dict[str, list[list[Pair]]]:
    """As `training_tokens`, but drawn a sentence at a time. The last is cut to fit the share."""
    splits = {code: corpus.languages[code].train for code in subset}
    if budget is None:
        return {code: list(map(list, split.sentences)) for code, split in splits.items()}
    share = shares({code: len(split) for code, split in splits.items()}, budget)
    drawn: dict[str, list[list[Pair]]] = {code: [] for code in subset}
    for code, split in splits.items():
        room = share[code]
        for index in _generator(code, seed).permutation(len(split.sentences)):
            if room <= 0:
                break
            drawn[code].append(list(split.sentences[index][:room]))
            room -= len(split.sentences[index])
    return drawn


def test_places(language: Language, sample: int | None) -> NDArray[np.int64]:
    """Where the scored tokens stand in the test split: everywhere, or one sample that every trial shares."""
    places = np.arange(len(language.test))
    return places if sample is None else np.random.default_rng(0).permutation(places)[:sample]


def test_split(language: Language, sample: int | None) -> Split:
    """The test tokens that are scored."""
    test = language.test
    return test if sample is None else Split(test.pairs, test.tokens[test_places(language, sample)])


def _generator(code: str, seed: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(code.encode()), seed])
