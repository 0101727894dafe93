"""Fine-tunes a Hugging Face encoder-decoder, which reads each word amid its neighbours. Needs the extra `hf`.

Try it with: raysweep run examples/byt5.yaml
"""

import random
from pathlib import Path

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer


class FineTuned:
    def __init__(self, data: dict, settings: dict, seed: int, device: str) -> None:
        model, train = settings["model"], settings["train"]
        self.context = model.get("context", 5)  # words on either side
        self.batch_size, self.seed, self.step = train["batch_size"], seed, 0
        self.examples = [
            (prompt, gold)
            for language, sentences in data.items()
            for pairs in sentences
            for prompt, (_, gold) in zip(
                self.prompts([raw for raw, _ in pairs], language), pairs, strict=True
            )
        ]
        name = model.get("pretrained", "google/byt5-small")
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModelForSeq2SeqLM.from_pretrained(name).to(device)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), train["lr"])

    def prompts(self, words: list[str], language: str) -> list[str]:
        """Such as `en: see <extra_id_0> u <extra_id_1> tmrw`."""
        n = self.context
        return [
            f"{language}: {' '.join(words[max(i - n, 0) : i])} <extra_id_0> {word} <extra_id_1> "
            + " ".join(words[i + 1 : i + 1 + n])
            for i, word in enumerate(words)
        ]

    def encode(self, texts: list[str]) -> dict:
        batch = self.tokenizer(texts, padding=True, truncation=True, max_length=256, return_tensors="pt")
        return batch.to(self.model.device)

    def train(self, steps: int) -> float:
        self.model.train()
        total = 0.0
        for _ in range(steps):
            self.step += 1
            draw = random.Random(f"{self.seed} {self.step}")  # so that a resumed trial draws the same
            torch.manual_seed(draw.getrandbits(32))
            prompts, golds = map(list, zip(*draw.choices(self.examples, k=self.batch_size), strict=True))
            target = self.encode(golds)
            labels = target["input_ids"].masked_fill(target["attention_mask"] == 0, -100)
            loss = self.model(**self.encode(prompts), labels=labels).loss
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            total += loss.item()
        return total / steps

    def predict(self, sentences: list[list[str]], language: str) -> list[list[str]]:
        self.model.eval()
        prompts = [prompt for words in sentences for prompt in self.prompts(words, language)]
        answers = []
        for i in range(0, len(prompts), 128):
            ids = self.model.generate(**self.encode(prompts[i : i + 128]), max_new_tokens=48)
            answers += self.tokenizer.batch_decode(ids, skip_special_tokens=True)
        remaining = iter(answers)
        return [[next(remaining).strip() for _ in words] for words in sentences]

    def save(self, folder: Path) -> None:
        torch.save((self.model.state_dict(), self.optimizer.state_dict(), self.step), folder / "state.pt")

    def load(self, folder: Path) -> None:
        model, optimizer, self.step = torch.load(folder / "state.pt", map_location="cpu")
        self.model.load_state_dict(model)
        self.optimizer.load_state_dict(optimizer)
