"""The Tune trial of the lookup table or of a user's trainer. It trains in its own process."""

import tempfile
import time
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import ray

from raysweep.errors import RaysweepError
from raysweep.study.trial import Trial
from raysweep.trainers.loop import run_trial
from raysweep.trainers.progress import Progress
from raysweep.trainers.source import TrainerSource
from raysweep.tuning.node_setup import NodeSetup, log_to_stderr
from raysweep.tuning.reports import reports_of
from raysweep.tuning.temporary import temporary_folder
from raysweep.tuning.trainable import Reporter


class TrainerActor(Reporter):
    """Its state is `running`, `done` or `failed`, or `refused` if its node is unfit for any trial."""

    def setup(  # type: ignore[override]  # `tune.with_parameters` passes the other two, once for each actor
        self, config: dict[str, Any], node: NodeSetup, source: TrainerSource | None
    ) -> None:
        log_to_stderr()
        self._node, self._source = node, source
        self._device = "cuda" if ray.get_runtime_context().get_accelerator_ids()["GPU"] else "cpu"
        self._held = ExitStack()
        self._refusal = None
        try:
            node.check_node()
            # A trainer's saved state can be gigabytes, so a killed actor's must not stay on its node.
            folder = self._held.enter_context(temporary_folder(Path(tempfile.gettempdir())))
            tempfile.tempdir = str(folder)
            if source:
                source.install(folder)
        except RaysweepError as error:
            self._refusal = str(error)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._trial = Trial.model_validate_json(new_config["trial"])
        self._step: int | None = None
        self._training: Generator[Progress, None, None] = run_trial(
            self._trial,
            self._node.corpus,
            self._node.store,
            self._source,
            self._device,
            keep_weights=new_config["run"]["keep_weights"],
            checkpoint_seconds=self._node.checkpoint_seconds,
        )
        return super().reset_config(new_config)

    def next_reports(self) -> list[dict[str, Any]]:
        """At the first evaluation after a poll period: training waits while Tune takes a report."""
        if self._refusal:
            return [{"state": "refused", "cause": self._refusal}]
        due = time.monotonic() + self.orders["poll"]
        progress = next(self._training)
        if self._step is None:  # it may have gone on from a checkpoint, which is made at an evaluation
            self._step = progress.curve[-2].step if len(progress.curve) > 1 else 0
        while progress.state == "running" and time.monotonic() < due:
            progress = next(self._training)
        reports = reports_of(self._trial, progress, self.after_step)
        reports[-1]["new_steps"], self._step = max(0, progress.step - self._step), progress.step
        return reports

    def cleanup(self) -> None:
        with self._held:
            self._training.close()  # which checkpoints a trial that has not ended
