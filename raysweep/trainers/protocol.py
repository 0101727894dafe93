"""What raysweep asks of a trainer, and the checks that turn its faults into messages."""

import math
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from raysweep.errors import DIVERGED, RaysweepError
from raysweep.tasks import Pair

Data = dict[str, list[list[Pair]]]  # each language's training sentences
Settings = dict[str, dict[str, Any]]  # `model` and `train`
METHODS = ("train", "predict", "save", "load")


class Trainer(Protocol):
    """A class needs these methods, and need not inherit from this. `device` is `cpu` or `cuda`."""

    def __init__(self, data: Data, settings: Settings, seed: int, device: str) -> None: ...

    def train(self, steps: int) -> float | None:
        """Take that many more steps. May return their mean loss."""

    def predict(self, sentences: list[list[str]], language: str) -> Iterable[Sequence[str]]:
        """One prediction for each raw word of each sentence."""

    def save(self, folder: Path) -> None:
        """Write all that `predict` and further training need into this empty folder."""

    def load(self, folder: Path) -> None:
        """Go back to what `save` wrote."""


class TrainerError(RaysweepError):
    """A trainer raised, or gave something that cannot be used."""

    def __init__(self, message: str, *, trace: str | None = None, retry: bool = False) -> None:
        super().__init__(message)
        self.trace, self.retry = trace, retry


@contextmanager
def blamed_on(what: str) -> Iterator[None]:
    """Around a call into a user's code."""
    try:
        yield
    except (Exception, SystemExit) as error:
        # The first two frames are this one and its caller's.
        frames = traceback.extract_tb(error.__traceback__)[2:]
        own = [frame for frame in frames if Path(frame.filename).parent == Path(frames[0].filename).parent]
        place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        said = f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]
        # torch's is named, so as not to import it.
        memory = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
        message = f"{'out of memory: ' * memory}{what} raised {said}{place}"
        trace = "".join(traceback.format_exception(error))
        raise TrainerError(message, trace=trace, retry=memory) from error


class CheckedTrainer:
    """Calls a trainer, and raises `TrainerError` for whatever goes wrong in it."""

    def __init__(self, kind: Callable[..., Trainer], name: str, *arguments: Any) -> None:
        self._name = name
        with blamed_on(f"{name}.__init__"):
            self._trainer = kind(*arguments)

    def train(self, steps: int) -> float | None:
        with blamed_on(f"{self._name}.train"):
            returned = self._trainer.train(steps)
        try:
            loss = None if returned is None else float(returned)
        except (TypeError, ValueError, RuntimeError):
            raise TrainerError(
                f"{self._name}.train returned a {type(returned).__name__}; return one number, or nothing"
            ) from None
        if loss is not None and not math.isfinite(loss):
            raise TrainerError(f"{self._name}.train returned a loss of {loss}; {DIVERGED}")
        return loss

    def predict(self, sentences: Sequence[Sequence[Pair]], language: str) -> list[str]:
        """Only the raw words reach the trainer. Its predictions come back as one list."""
        with blamed_on(f"{self._name}.predict"):
            returned = self._trainer.predict([[raw for raw, _ in pairs] for pairs in sentences], language)
            predicted = _listed(returned)
            rows = None if predicted is None else list(map(_listed, predicted))
        if rows is None or len(rows) != len(sentences):
            gave = f"a {type(returned).__name__}" if rows is None else f"{len(rows)} sentences"
            raise self._misfit(f"{gave} for {len(sentences)} sentences of {language}")
        words: list[str] = []
        for number, (pairs, row) in enumerate(zip(sentences, rows, strict=True), 1):
            if row is None or len(row) != len(pairs):
                gave = "no list" if row is None else f"{len(row)} predictions"
                raise self._misfit(f"{gave} for the {len(pairs)} words of sentence {number} of {language}")
            words += row
        for kind in set(map(type, words)):
            if not issubclass(kind, str):
                raise self._misfit(f"a prediction of type {kind.__name__} for {language}")
        return words

    def save(self, folder: Path) -> None:
        with blamed_on(f"{self._name}.save"):
            self._trainer.save(folder)

    def load(self, folder: Path) -> None:
        with blamed_on(f"{self._name}.load"):
            self._trainer.load(folder)

    def _misfit(self, gave: str) -> TrainerError:
        return TrainerError(
            f"{self._name}.predict gave {gave}; return a list for each sentence, with a string for each word"
        )


def _listed(value: object) -> list[Any] | None:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes | dict) else None
