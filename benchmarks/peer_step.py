"""The part of `benchmarks.peer` that runs in yoyodyne's environment. Loading its batches is not timed."""

import json
import logging
import statistics
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import lightning
import torch
from yoyodyne import data, models
from yoyodyne.models import modules

WARM_UP, STEPS = 2, 8


class Clock(lightning.Callback):
    def __init__(self) -> None:
        self.seconds: list[float] = []

    def on_train_batch_start(self, *_: Any) -> None:
        self._started = time.perf_counter()

    def on_train_batch_end(self, *_: Any) -> None:
        self.seconds.append(time.perf_counter() - self._started)


def main(words: str, settings: dict[str, Any], precisions: list[str]) -> None:
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    seconds = {}
    for precision in precisions:
        lightning.seed_everything(0, verbose=False)
        batches = data.DataModule(
            model_dir=str(Path(words).parent), train=words, target_sep=" ", batch_size=settings["batch_size"]
        )
        shape = {
            "attention_heads": settings["heads"],
            "dropout": settings["dropout"],
            "hidden_size": settings["feedforward"],
            "layers": settings["layers"],
        }
        model = models.TransformerModel(
            source_encoder=modules.TransformerEncoder(embedding_size=settings["width"], **shape),
            embedding_size=settings["width"],
            vocab_size=batches.vocab_size,
            target_vocab_size=batches.target_vocab_size,
            optimizer=partial(torch.optim.AdamW, fused=True),
            **{f"decoder_{key}": value for key, value in shape.items()},
        )
        clock = Clock()
        lightning.Trainer(
            accelerator="cpu",
            precision=precision,
            max_steps=WARM_UP + STEPS,
            callbacks=[clock],
            limit_val_batches=0,
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        ).fit(model, batches.train_dataloader())
        seconds[precision] = statistics.median(clock.seconds[WARM_UP:])
    print(
        json.dumps({"parameters": sum(weight.numel() for weight in model.parameters()), "seconds": seconds})
    )


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]), sys.argv[3:])
