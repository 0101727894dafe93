"""Times the engine as a sweep uses it, with shuffling, packing and bookkeeping, but without scoring."""

import math
import tempfile
import time
from dataclasses import replace

import numpy as np

from raysweep.bench.job import Job
from raysweep.data.corpus import Split
from raysweep.engine.engine import Engine
from raysweep.engine.estimates import Estimator, at_hand
from raysweep.errors import RaysweepError
from raysweep.store import Store


def engine(job: Job) -> float:
    """The slope of time against model-steps, from when all trials are warm until the first has ended."""
    one_word = Split.of([("", "")])
    languages = {
        code: replace(language, dev=one_word, test=one_word)
        for code, language in job.corpus.languages.items()
    }
    corpus, gpu, probe = replace(job.corpus, languages=languages), job.device == "cuda", job.trial(steps=100)
    each = Estimator(corpus).timer([probe] * job.at_once, at_hand(job.device, job.cores))(probe)
    assert each
    warm_up = 0 if gpu else 16  # a CPU compiles a product for each shape that it meets
    steps = warm_up + max(math.ceil(job.seconds / (each / 100 * job.at_once)), 800 if gpu else 24)
    trials = [job.trial(seed, steps) for seed in range(job.at_once)]
    samples = {}
    with tempfile.TemporaryDirectory() as folder:
        running = Engine(corpus, Store(folder), job.device, cores=job.cores, checkpoint_seconds=math.inf)
        try:
            for trial in trials:
                running.submit(trial, keep_weights=False)
            while True:
                time.sleep(0.01 if gpu else 0.03)
                stats, progress = running.stats(), [running.poll(trial.id, 0) for trial in trials]
                if causes := [one.cause for one in progress if one.cause]:
                    raise RaysweepError(f"A trial of the benchmark failed: {causes[0]}")
                if all(warm_up < one.step < steps for one in progress) and "last_step" in stats:
                    samples[stats["model_steps"]] = stats["last_step"]
                if all(one.state == "done" for one in progress):
                    break
        finally:
            running.close()
        job.notices.extend(running.notices())
    if len(samples) < 3:
        raise RaysweepError("The trials ended too soon to be timed. Raise --seconds.")
    counts, times = np.array(list(samples.items())).T
    return float(np.polyfit(counts, times - times[0], 1)[0])
