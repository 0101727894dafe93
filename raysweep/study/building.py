"""An arm's trials on a corpus: its subsets at each k, and the data that each trial stands on."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from raysweep.data.codes import find_code
from raysweep.data.corpus import Corpus, Language
from raysweep.errors import RaysweepError
from raysweep.study.arms import Arm
from raysweep.study.design import draw_subsets
from raysweep.study.search import TUNING_SEED
from raysweep.study.space import ArmKeys
from raysweep.study.trial import TRANSFORMER, Trial

Codes = tuple[str, ...]


def data_digest(corpus: Corpus, codes: Iterable[str], sentence_digests: Iterable[str] = ()) -> str:
    """Stands for all of a corpus that a trial on these languages can see."""
    digests = [
        corpus.vocabulary.digest,
        *(corpus.languages[code].digest for code in codes),
        *sentence_digests,
    ]
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:32]


def sentence_digest(language: Language) -> str:
    """Of where its sentences end, which the built-in Transformer alone cannot see."""
    splits = (language.train, language.dev, language.test)
    lengths = [None if split.lengths is None else split.lengths.tolist() for split in splits]
    return hashlib.sha256(json.dumps(lengths).encode()).hexdigest()


def trained_on(trial: Trial, corpus: Corpus) -> bool:
    """Whether this is the data of a stored trial."""
    codes = (*trial.subset, *trial.zero_shot)
    return corpus.languages.keys() >= set(codes) and trial.data == TrialBuilder(corpus).data(
        codes, trial.trainer
    )


def in_corpus_codes(named: str, keys: ArmKeys, corpus: Corpus) -> ArmKeys:
    """With `target` and `subsets` spelled as the corpus spells its languages."""

    @cache
    def find(name: str) -> str:
        code = find_code(name, corpus.languages)
        if code is None:
            raise RaysweepError(
                f"arm {named}: {name} is not among the languages, which are {', '.join(corpus.languages)}."
            )
        return code

    target = keys.target and find(keys.target)
    subsets = keys.subsets and [sorted(map(find, subset)) for subset in keys.subsets]
    for subset in subsets or ():
        if target and target not in subset:
            raise RaysweepError(f"arm {named}: the subset {'+'.join(subset)} lacks the target, {target}.")
    return keys.model_copy(update={"target": target, "subsets": subsets})


class TrialBuilder:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._codes = sorted(corpus.languages)
        self._drawn = cache(self._draw)  # arms share their subsets, so they pair
        self._sentences = cache(lambda code: sentence_digest(corpus.languages[code]))

    def data(self, codes: Codes, trainer: str) -> str:
        return data_digest(self._corpus, codes, () if trainer == TRANSFORMER else map(self._sentences, codes))

    def design(self, arm: Arm, k: int) -> Iterator[Trial]:
        keys, n = arm.keys, len(self._codes)
        runs = (
            (subset, seed, repeat)
            for seed in sorted(keys.seeds)
            for subset in self._subsets(keys, k, keys.subset_count(n, k), seed)
            for repeat in range(keys.repeat_count(n, k))
        )
        return self._trials(arm, k, runs, score_all=keys.score == "all")

    def probes(self, arm: Arm, k: int) -> Iterator[Trial]:
        """The runs that judge one sample of a search."""
        count = arm.keys.runs_per_sample(len(self._codes), k)
        subsets = self._subsets(arm.keys, k, count, TUNING_SEED)
        runs = ((subsets[run % len(subsets)], TUNING_SEED, run // len(subsets)) for run in range(count))
        return self._trials(arm, k, runs, score_all=False)

    def _subsets(self, keys: ArmKeys, k: int, count: int, seed: int) -> Sequence[Codes]:
        if not keys.subsets:
            return self._drawn(k, count, seed, keys.target)
        listed = sorted(tuple(subset) for subset in keys.subsets if len(subset) == k)
        count = min(count, len(listed))
        return [listed[place * len(listed) // count] for place in range(count)]

    def _draw(self, k: int, count: int, seed: int, target: str | None) -> list[Codes]:
        always = [target] if target else []
        others = [code for code in self._codes if code != target]
        drawn = draw_subsets(len(others), k - len(always), count, seed)
        return [tuple(sorted([*always, *map(others.__getitem__, subset)])) for subset in drawn]

    def _trials(
        self, arm: Arm, k: int, runs: Iterable[tuple[Codes, int, int]], score_all: bool
    ) -> Iterator[Trial]:
        shared: dict[str, Any] = arm.settings_at(k) | {
            "task": self._corpus.task.name,
            "trainer": arm.trainer,
            "trainer_digest": arm.trainer_digest,
            "budget": arm.budget,
            "test_sample": arm.keys.test_sample,
            "target": arm.target if k > 1 else None,  # alone, it is the trial of any other arm
        }
        for subset, seed, repeat in runs:
            zero_shot = tuple(sorted(self._corpus.languages.keys() - subset)) if score_all else ()
            data = self.data(subset + zero_shot, arm.trainer)
            yield Trial(subset=subset, seed=seed, repeat=repeat, zero_shot=zero_shot, data=data, **shared)
