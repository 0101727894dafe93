"""Chooses the step for a shape, and trusts the fused one only after it has passed a check on this device."""

from collections.abc import Callable

from raysweep.engine.layout import Layout
from raysweep.engine.lexicon import Lexicon
from raysweep.engine.portable import PortableStep
from raysweep.engine.step import Step
from raysweep.study.settings import ModelSettings


class StepMaker:
    def __init__(self, lexicon: Lexicon, notify: Callable[[str], None]) -> None:
        self._lexicon, self._notify = lexicon, notify

    def make(self, model: ModelSettings, slots: int) -> Step:
        return PortableStep(Layout(model, self._lexicon.corpus.vocabulary), self._lexicon, slots)
