"""A user's trainer that needs no torch, and whose state shows any lost or repeated step."""

import json
import multiprocessing
import os
import random
import sys
import time
from concurrent.futures import ProcessPoolExecutor


def loss_at(step):
    return 1 / step


class Counting:
    """Each step learns one word. `pause` is a step's seconds, and `fault` what goes wrong at step 20."""

    def __init__(self, data, settings, seed, device):
        self.pairs = [pair for text in data.values() for sentence in text for pair in sentence]
        self.settings, self.seed = settings["train"], seed
        self.step, self.table = 0, {}
        print("Counting on", device, repr(os.environ.get("CUDA_VISIBLE_DEVICES")), file=sys.stderr)

    def train(self, steps):
        for _ in range(steps):
            self.step += 1
            raw, gold = random.Random(self.seed + self.step).choice(self.pairs)
            self.table[raw] = gold
        time.sleep(steps * self.settings.get("pause", 0))
        if self.step == 20 and self.settings.get("fault") == "raise":
            raise ValueError("the tensors do not match")
        if self.step == 20 and self.settings.get("fault") == "die":
            os._exit(1)
        if self.settings.get("spawn"):  # as a DataLoader does on macOS, and from Python 3.14 on
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                return pool.submit(loss_at, self.step).result()
        return loss_at(self.step)

    def predict(self, sentences, language):
        return [[self.table.get(word, word) for word in sentence] for sentence in sentences]

    def save(self, folder):
        (folder / "state.json").write_text(json.dumps([self.step, self.table]))

    def load(self, folder):
        self.step, self.table = json.loads((folder / "state.json").read_text())
