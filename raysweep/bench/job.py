"""One timing's task."""

from dataclasses import dataclass, field
from typing import Literal

from raysweep.data.corpus import Corpus
from raysweep.study.settings import ModelSettings, TrainSettings
from raysweep.study.trial import Trial


@dataclass(frozen=True)
class Job:
    corpus: Corpus
    model: ModelSettings
    device: Literal["cpu", "cuda"]
    at_once: int
    seconds: float
    cores: int = 1  # of a CPU, for the one trial
    notices: list[str] = field(default_factory=list)  # what the reader of the timing should know

    def trial(self, seed: int = 0, steps: int = 1) -> Trial:
        """On all languages, by the paper's protocol, but scored only at its end."""
        train = TrainSettings(max_steps=steps, eval_every=steps)
        subset, task = self.corpus.vocabulary.languages, self.corpus.task.name
        return Trial(subset=subset, seed=seed, model=self.model, train=train, data="", task=task)
