"""A synthetic corpus: four invented languages that share spellings but not always their meaning.

It has the real problem in small: a short form such as `ku` stands for one word in one language, for another
in the next, and is a correct word in a third.
"""

import random
from itertools import product

from raysweep.data.corpus import Pair
from raysweep.data.sentence import Location, Sentence
from raysweep.data.splits import Release

LANGUAGES = ("synth-a", "synth-b", "synth-c", "synth-d")
_SYLLABLES = ["".join(letters) for letters in product("klmnst", "aiou")]
_SENTENCES = {"train": 400, "dev": 80, "test": 80}
_SHARED_WORDS, _OWN_WORDS = 14, 10
_SHORT_FORMS, _CONTESTED_FORMS = 12, 5
_STRETCH_RATE = 0.06
_TYPO_RATES = (0.01, 0.02, 0.03, 0.04)


def demo_releases() -> dict[str, Release]:
    rng = random.Random(0)
    words = rng.sample(
        ["".join(pair) for pair in product(_SYLLABLES, repeat=2)], _SHARED_WORDS + _OWN_WORDS * len(LANGUAGES)
    )
    shared, rest = words[:_SHARED_WORDS], words[_SHARED_WORDS:]
    short_forms = rng.sample(_SYLLABLES, _SHORT_FORMS)
    releases = {}
    for index, code in enumerate(LANGUAGES):
        own = rest[index :: len(LANGUAGES)]
        lexicon = [(word, word) for word in shared + own]
        for position, form in enumerate(short_forms):
            if position >= _CONTESTED_FORMS:
                lexicon.append((form, shared[position]))
            else:
                lexicon.append((form, form if (position + index) % 3 == 0 else own[position]))
        releases[code] = Release(code)
        for split, count in _SENTENCES.items():
            locations = (Location("the synthetic demo corpus", record=number + 1) for number in range(count))
            releases[code].gold[split] = [
                Sentence(_sentence(lexicon, _TYPO_RATES[index], rng), code, location)
                for location in locations
            ]
    return releases


def _sentence(lexicon: list[Pair], typo_rate: float, rng: random.Random) -> list[Pair]:
    pairs = []
    for raw, gold in rng.choices(lexicon, k=rng.randint(4, 9)):
        luck = rng.random()
        if luck < _STRETCH_RATE:  # the one regular error, common to all the languages
            raw += raw[-1]
        elif luck < _STRETCH_RATE + typo_rate:  # too rare to learn by heart, so no score is perfect
            raw = rng.choice(_SYLLABLES) + raw[2:]
        pairs.append((raw, gold))
    return pairs
