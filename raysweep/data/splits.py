"""The rule that makes dev and test where a corpus lacks their gold. It never depends on the trial."""

import random
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from raysweep.data.corpus import Language, Split
from raysweep.data.folders import SPLITS
from raysweep.data.sentence import Sentence
from raysweep.errors import RaysweepError

_LONGEST_SENTENCE = 200  # words


@dataclass(frozen=True)
class Part:
    sentences: list[Sentence]
    origin: str  # in words, such as "10% of train"


@dataclass
class Release:
    """One language as its files have it, by split."""

    code: str
    gold: dict[str, list[Sentence]] = field(default_factory=dict)
    masked: dict[str, list[Sentence]] = field(default_factory=dict)
    inserted: Counter[str] = field(default_factory=Counter)  # words of the gold with no raw word, left out
    competing: list[str] = field(default_factory=list)  # the sizes of training sets, if none was chosen

    @property
    def train(self) -> list[Sentence]:
        if "train" in self.masked and "train" not in self.gold:
            raise self.masked["train"][0].location.error(
                f"the training split of {self.code} has no gold. Each raw word needs its gold beside it. "
                "If it is there, check --task, or name its column with --columns gold=NAME."
            )
        require_training([self])
        return self.gold["train"]

    @property
    def has_training_file(self) -> bool:
        return "train" in self.gold or "train" in self.masked

    @property
    def test_source(self) -> Literal["official", "held-out"]:
        return "official" if "test" in self.gold else "held-out"

    def parts(self) -> dict[str, Part]:
        """Train, dev and test as every trial uses them."""
        train = self.train
        parts = {name: Part(sentences, f"all of {name}") for name, sentences in self.gold.items()}
        if "dev" in parts and "test" not in parts:
            dev, order = self._shuffled(self.gold["dev"], at_least=2)
            parts["dev"] = _take(dev, order[::2], "half of dev")
            parts["test"] = _take(dev, order[1::2], "other half of dev")
        elif "dev" not in parts:
            missing = [name for name in ("dev", "test") if name not in parts]
            train, order = self._shuffled(train, at_least=1 + len(missing))
            tenth = max(1, len(train) // 10)
            for name in missing:
                parts[name], order = _take(train, order[:tenth], "10% of train"), order[tenth:]
            parts["train"] = _take(train, order, f"{100 - 10 * len(missing)}% of train")
        return {name: parts[name] for name in SPLITS}

    def language(self) -> Language:
        splits = {
            name: Split.of_sentences([sentence.pairs for sentence in part.sentences])
            for name, part in self.parts().items()
        }
        return Language(**splits, test_source=self.test_source)

    def _shuffled(self, sentences: list[Sentence], at_least: int) -> tuple[list[Sentence], list[int]]:
        """What is held out, and in which order: sentences, or the lines of a word list, which has too few."""
        lengths = [len(sentence.pairs) for sentence in sentences]
        # A stray blank line does not make sentences of a list.
        if len(sentences) < at_least or max(lengths) > max(_LONGEST_SENTENCE, sum(lengths) / 2):
            sentences = [sentence._replace(pairs=[pair]) for sentence in sentences for pair in sentence.pairs]
        if len(sentences) < at_least:
            raise RaysweepError(
                f"{sentences[0].location.path}: {self.code} has {len(sentences)} word(s) here, too few "
                "to hold out the missing splits. Add words, or the missing files."
            )
        order = list(range(len(sentences)))
        random.Random(0).shuffle(order)  # trial ids depend on this order
        return sentences, order


def require_training(releases: Collection[Release]) -> None:
    """Refuses once for all the languages that have no training set, or several."""
    if competing := [release for release in releases if release.competing]:
        sets = " and ".join(f"{competing[0].code}_{size}" for size in competing[0].competing)
        choice = ",".join(f"{own.code}_{own.competing[0]}" if own.competing else own.code for own in releases)
        raise RaysweepError(
            f"The corpus has several training sets for {', '.join(own.code for own in competing)}, such as "
            f"{sets}. Choose under `languages` in the search space, as with --set languages={choice} "
            f"(for `raysweep data`, --languages). Results then call that language {competing[0].code}."
        )
    if untrained := [release.code for release in releases if not release.has_training_file]:
        raise RaysweepError(
            f"The corpus has no training split for {', '.join(untrained)}. "
            "Add a train file, or list only languages that have one under `languages`."
        )


def _take(sentences: list[Sentence], indices: list[int], origin: str) -> Part:
    return Part([sentences[i] for i in sorted(indices)], origin)
