"""A corpus of random words that costs a model as much to train on as a real one does."""

import numpy as np

from raysweep.data.corpus import Corpus, Language, Split

# Of 100,000 training tokens in MultiLexNorm's twelve languages, how many have 1, 2, ... 32 characters in the
# longer of raw and gold.
_LENGTHS = np.array(
    [
        [15917, 16586, 13541, 12675, 11218, 8548, 6518, 4644, 3336, 2241, 1390, 937, 612, 432, 288, 230],
        [61, 38, 28, 111, 14, 461, 142, 9, 7, 4, 4, 1, 3, 1, 1, 0],
    ]
).ravel()
# The languages and characters of MultiLexNorm's first release and of its second.
TWELVE, SEVENTEEN = (12, 342), (17, 3563)
_TOKENS = {"train": 8000, "dev": 1800, "test": 2300}  # of a language; nearly all are distinct


def drawn_corpus(languages: int, characters: int) -> Corpus:
    generator = np.random.default_rng(0)
    alphabet = np.array([chr(0x4E00 + i) for i in range(characters)])

    def split(tokens: int) -> Split:
        ends = (generator.choice(len(_LENGTHS), tokens, p=_LENGTHS / _LENGTHS.sum()) + 1).cumsum().tolist()
        text = "".join(generator.choice(alphabet, ends[-1]))
        words = [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        return Split.of((word, word if i % 8 else word[::-1]) for i, word in enumerate(words))

    return Corpus(
        {
            f"drawn{i:02}": Language(
                **{name: split(n) for name, n in _TOKENS.items()}, test_source="official"
            )
            for i in range(languages)
        }
    )
