"""Which tokens a trial sees: its share of a training budget, and the paper's test sample."""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from raysweep.data.corpus import Corpus, Language, Split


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
    return {
        code: np.random.default_rng([zlib.crc32(code.encode()), seed]).permutation(tokens[code])[
            : share[code]
        ]
        for code in subset
    }


def test_split(language: Language, sample: int | None) -> Split:
    """The test tokens that are scored: all of them, or one sample that every trial shares."""
    test = language.test
    if sample is None:
        return test
    return Split(test.pairs, np.random.default_rng(0).permutation(test.tokens)[:sample])
