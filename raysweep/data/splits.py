"""The rule that makes dev and test where a corpus lacks their gold. It never depends on the trial."""

import random
from dataclasses import dataclass, field
from typing import Literal

from raysweep.data.corpus import Language, Split
from raysweep.data.layout import SPLITS
from raysweep.data.sentence import Sentence, all_pairs
from raysweep.errors import RaysweepError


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

    @property
    def train(self) -> list[Sentence]:
        if "train" in self.masked and "train" not in self.gold:
            raise self.masked["train"][0].place.error(
                f"the training split of {self.code} has no gold. Each raw word needs its gold beside it."
            )
        if "train" not in self.gold:
            raise no_training_split([self.code])
        return self.gold["train"]

    @property
    def test_source(self) -> Literal["official", "held-out"]:
        return "official" if "test" in self.gold else "held-out"

    def parts(self) -> dict[str, Part]:
        """Train, dev and test as every trial uses them."""
        train = self.train
        parts = {name: Part(sentences, f"all of {name}") for name, sentences in self.gold.items()}
        if "dev" in parts and "test" not in parts:
            dev = self.gold["dev"]
            order = self._shuffled(dev, at_least=2)
            parts["dev"] = _take(dev, order[::2], "half of dev")
            parts["test"] = _take(dev, order[1::2], "other half of dev")
        elif "dev" not in parts:
            missing = [name for name in ("dev", "test") if name not in parts]
            order = self._shuffled(train, at_least=1 + len(missing))
            tenth = max(1, len(train) // 10)
            for name in missing:
                parts[name], order = _take(train, order[:tenth], "10% of train"), order[tenth:]
            parts["train"] = _take(train, order, f"{100 - 10 * len(missing)}% of train")
        return {name: parts[name] for name in SPLITS}

    def language(self) -> Language:
        splits = {name: Split.of(all_pairs(part.sentences)) for name, part in self.parts().items()}
        return Language(**splits, test_source=self.test_source)

    def _shuffled(self, sentences: list[Sentence], at_least: int) -> list[int]:
        if len(sentences) < at_least:
            raise RaysweepError(
                f"{sentences[0].place.path}: {self.code} has {len(sentences)} sentence(s) here, too few "
                "to hold out the missing splits. Put an empty line between sentences, or add the files."
            )
        order = list(range(len(sentences)))
        random.Random(0).shuffle(order)  # trial ids depend on this order
        return order


def no_training_split(codes: list[str]) -> RaysweepError:
    return RaysweepError(
        f"The corpus has no training split for {', '.join(codes)}. "
        "Add a train file, or list only languages that have one under `languages`."
    )


def _take(sentences: list[Sentence], indices: list[int], origin: str) -> Part:
    return Part([sentences[i] for i in sorted(indices)], origin)
