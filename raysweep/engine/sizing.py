"""A trial's size in weights, bytes and shards, for placement. Importing this does not import torch."""

from functools import lru_cache

from raysweep.data.vocabulary import Vocabulary
from raysweep.engine.layout import ATTENTION, Layout
from raysweep.study.settings import ModelSettings
from raysweep.study.trial import Trial

GPU_SLOTS = 64  # trials at once past which an H100 gets no faster
# Trials of one shape spread over this many cohorts on a GPU. While one packs, scores or changes slots, the
# other keeps the card busy. More would only crowd the caches.
GPU_LANES = 2

MAX_SHARDS = 8  # of a step on a CPU; each has a gradient of its own
SHARD_ROWS = 832  # each of a shard's products costs a call, so that halving this adds a tenth to a step

_LEAST_ROWS_RESERVED = 1024  # the fused step's

_layout = lru_cache(maxsize=256)(Layout)


@lru_cache(maxsize=256)
def parameters(model: ModelSettings, vocabulary: Vocabulary) -> int:
    return sum(parameter.size for parameter in _layout(model, vocabulary).parameters.values())


def weight_bytes(model: ModelSettings, vocabulary: Vocabulary) -> int:
    """As they are stored, in fp32."""
    return 4 * parameters(model, vocabulary)


def worth_compiling(model: ModelSettings) -> bool:
    """Whether a CPU uses its own step. A toy model's trial could end before Numba had compiled that."""
    return model.layers * model.width * (12 * model.width + 4 * model.feedforward) >= 80_000


def training_shards(rows: int) -> int:
    """So also the most cores that a step can use. An even number gives two cores equal shares."""
    return 1 if rows <= SHARD_ROWS // 4 else min(2 * -(-rows // (2 * SHARD_ROWS)), MAX_SHARDS)


def multiplied_weights(model: ModelSettings, vocabulary: Vocabulary) -> int:
    """All but the symbols' embeddings, which are only looked up."""
    return parameters(model, vocabulary) - len(vocabulary) * model.width


def slot_bytes(trial: Trial, vocabulary: Vocabulary) -> int:
    """Device memory for a running trial under the portable step, which needs more than the fused one."""
    model, layout = trial.model, _layout(trial.model, vocabulary)
    per_row = 3 * len(vocabulary)
    for block in layout.blocks:
        inner = layout.units(block) if block.inner else 0
        per_row += 4 * model.width + 2 * inner + (3 * 64 * model.heads if block.kind in ATTENTION else 0)
    word = 10 if vocabulary.task.edits_text else 24  # running text is mostly short words
    return 4 * (7 * layout.size + per_row * max(_LEAST_ROWS_RESERVED, word * trial.train.batch_size))
