"""Drives the lookup table or a user's trainer through one trial, in the process that calls it."""

import io
import logging
import os
import shutil
import zipfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from raysweep.data.corpus import Corpus
from raysweep.data.sampling import test_places, training_sentences
from raysweep.scoring import Counts, Marks
from raysweep.store import Store, StoreError
from raysweep.store.records import Result
from raysweep.study.trial import Trial
from raysweep.trainers.history import CheckpointTimer, History
from raysweep.trainers.lookup import Lookup
from raysweep.trainers.progress import Progress
from raysweep.trainers.protocol import CheckedTrainer, Settings, TrainerError
from raysweep.trainers.source import TrainerSource

log = logging.getLogger(__name__)

_HISTORY = "history.json"


def run_trial(
    trial: Trial,
    corpus: Corpus,
    store: Store,
    source: TrainerSource | None,
    device: str,
    *,
    keep_weights: bool,
    checkpoint_seconds: float,
) -> Generator[Progress, None, None]:
    """Start or resume a trial. Yields after each evaluation, and last `done` or `failed`.

    With no `source`, the trainer is the lookup table. Closing the generator checkpoints the trial.
    """
    try:
        result = store.read_result(trial.id)
        if result is None:
            with TemporaryDirectory(prefix="raysweep-trial-") as folder:
                loop = _Loop(trial, corpus, store, source, device, Path(folder))
                yield from loop.train(CheckpointTimer(checkpoint_seconds))
                # The table is quicker to build again than to read.
                result = loop.finish(keep_weights and source is not None)
        ending = Progress.done(result)
    except TrainerError as error:
        ending = Progress("failed", cause=str(error), retry=error.retry, traceback=error.trace)
    except (StoreError, OSError) as error:
        ending = Progress("failed", cause=f"its files could not be read or written: {error}", retry=True)
    yield ending


def settings_of(trial: Trial) -> Settings:
    """What a trainer is told. `max_steps` is the trial's real cap, which a schedule needs."""
    own = trial.model_dump()["own"] or {}
    train = trial.train.model_dump() | {"max_steps": trial.step_cap}
    return {"model": trial.model.model_dump() | own.get("model", {}), "train": train | own.get("train", {})}


class _Loop:
    """Its folder holds the trainer's `best` and `latest` state. A checkpoint is that folder, zipped."""

    def __init__(
        self,
        trial: Trial,
        corpus: Corpus,
        store: Store,
        source: TrainerSource | None,
        device: str,
        folder: Path,
    ) -> None:
        self._trial, self._corpus, self._store, self._folder = trial, corpus, store, folder
        self._device = device
        data = training_sentences(corpus, trial.subset, trial.budget, trial.seed)
        self._trained_tokens = {code: sum(map(len, sentences)) for code, sentences in data.items()}
        self._seen = {raw for raw, _ in set(chain.from_iterable(chain.from_iterable(data.values())))}
        kind = source.load() if source else Lookup
        seed = trial.stream % 2**31  # which every library takes
        self._trainer = CheckedTrainer(kind, kind.__name__, data, settings_of(trial), seed, device)
        self._history = History()
        self._last_answers: dict[tuple[str, str], list[str]] = {}  # by language and split
        if checkpoint := store.read_checkpoint(trial.id):
            zipfile.ZipFile(io.BytesIO(checkpoint)).extractall(folder)
            self._history = History.model_validate_json((folder / _HISTORY).read_bytes())
            try:
                self._trainer.load(folder / "latest")
            except TrainerError as error:
                remedy = f"To start the trial afresh, delete {store.url(f'checkpoints/{trial.id}.bin')}"
                raise TrainerError(f"{error}. {remedy}", trace=error.trace, retry=error.retry) from error

    def train(self, timer: CheckpointTimer) -> Iterator[Progress]:
        trial, history = self._trial, self._history
        while True:
            steps = history.next_evaluation(trial) - history.step
            loss = self._trainer.train(steps)
            history.step += steps
            history.loss_sum = None if loss is None else loss * steps
            best = history.evaluated(trial, self._dev(trial.subset))
            if history.over(trial):
                return
            if best:
                self._save("best")
            if saved := timer.due:
                self._checkpoint()
                timer.restart()
            try:
                yield history.progress(trial)
            except GeneratorExit:
                if not saved:
                    with suppress(TrainerError, OSError):  # nobody is left to tell
                        self._checkpoint()
                raise

    def finish(self, keep_weights: bool) -> Result:
        trial, history = self._trial, self._history
        if history.best(trial).step < history.step:
            self._restore_best()
        elif keep_weights:
            self._save("best")
        test, errors = {}, {}
        for code in trial.subset + trial.zero_shot:
            language = self._corpus.languages[code]
            scored = np.bincount(test_places(language, trial.test_sample), minlength=len(language.test))
            marks = replace(self._mark(code, "test"), tokens=scored)
            seen = np.array([raw in self._seen for raw, _ in language.test.pairs], bool)
            test[code], errors[code] = marks.counts(), marks.errors(seen[language.test.tokens])
        result = history.result(
            trial,
            self._dev(trial.zero_shot),
            test,
            errors if self._corpus.task.edits_text else None,
            self._trained_tokens,
            {"device": self._device},
        )
        self._store.write_result(result, _zipped(self._folder / "best") if keep_weights else None)
        return result

    def _restore_best(self) -> None:
        """If `load` did nothing, the last state would be tested under the best one's dev score."""
        best, last = self._history.best(self._trial).dev, self._history.curve[-1].dev
        moved = next((code for code in last if last[code] != best[code]), None)
        self._trainer.load(self._folder / "best")
        if moved and self._last_answers[moved, "dev"] == self._predict(moved, "dev"):
            raise TrainerError(
                f"{self._trial.trainer}.load did not bring back the best state: the predictions are still "
                "those of the last step. Have `save` write, and `load` read, all that `predict` uses"
            )

    def _dev(self, codes: Sequence[str]) -> dict[str, Counts]:
        return {code: self._mark(code, "dev").counts() for code in codes}

    def _mark(self, code: str, name: str) -> Marks:
        pairs = list(chain.from_iterable(getattr(self._corpus.languages[code], name).sentences))
        answers = self._last_answers[code, name] = self._predict(code, name)
        return Marks.of(pairs, answers, np.ones(len(answers), int))

    def _predict(self, code: str, name: str) -> list[str]:
        return self._trainer.predict(getattr(self._corpus.languages[code], name).sentences, code)

    def _save(self, name: str) -> None:
        folder = self._folder / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self._trainer.save(folder)

    def _checkpoint(self) -> None:
        self._save("latest")
        (self._folder / _HISTORY).write_text(self._history.model_dump_json())
        try:
            self._store.write_checkpoint(self._trial.id, _zipped(self._folder))
        except (StoreError, OSError) as error:  # training can go on without it
            log.warning("A checkpoint could not be written: %s", error)


def _zipped(folder: Path) -> bytes:
    """Without the files' times, so that equal states give equal bytes. A link becomes what it points to."""
    buffer = io.BytesIO()
    walk = os.walk(folder, followlinks=True)
    paths = [Path(parent, name) for parent, folders, files in walk for name in folders + files]
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(paths):
            name = path.relative_to(folder).as_posix()
            if path.is_dir():
                archive.mkdir(name)
            else:
                archive.writestr(zipfile.ZipInfo(name), path.read_bytes())
    return buffer.getvalue()
