"""An attention LSTM in plain PyTorch, a word at a time. Try it with: raysweep run examples/lstm.yaml"""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

PAD, START, END, UNKNOWN = range(4)


class Network(nn.Module):
    def __init__(self, symbols: int, hidden: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(symbols, hidden)
        self.encoder = nn.LSTM(hidden, hidden // 2, batch_first=True, bidirectional=True)
        self.decoder = nn.LSTM(hidden, hidden, batch_first=True)
        self.output = nn.Sequential(nn.Linear(2 * hidden, hidden), nn.Tanh(), nn.Linear(hidden, symbols))

    def encode(self, source: Tensor) -> Tensor:
        packed = pack_padded_sequence(self.embed(source), (source != PAD).sum(1).cpu(), True, False)
        return pad_packed_sequence(self.encoder(packed)[0], batch_first=True)[0]

    def decode(self, source: Tensor, memory: Tensor, previous: Tensor, state: object = None) -> tuple:
        query, state = self.decoder(self.embed(previous), state)
        attention = (query @ memory.mT).masked_fill((source == PAD)[:, None], -torch.inf).softmax(2)
        return self.output(torch.cat([query, attention @ memory], 2)), state


class AttentionLSTM:
    def __init__(self, data: dict, settings: dict, seed: int, device: str) -> None:
        self.pairs = [pair for sentences in data.values() for sentence in sentences for pair in sentence]
        self.symbols = ["", "", "", "", *sorted({c for raw, gold in self.pairs for c in raw + gold})]
        self.ids = {symbol: i for i, symbol in enumerate(self.symbols)}
        self.device, self.batch_size = device, settings["train"]["batch_size"]
        torch.manual_seed(seed)
        self.network = Network(len(self.symbols), settings["model"].get("hidden", 128)).to(device)
        self.optimizer = torch.optim.AdamW(self.network.parameters(), settings["train"]["lr"])
        self.sampler = torch.Generator().manual_seed(seed)

    def batch(self, words: list[str]) -> Tensor:
        rows = [torch.tensor([*(self.ids.get(c, UNKNOWN) for c in word), END]) for word in words]
        return pad_sequence(rows, batch_first=True, padding_value=PAD).to(self.device)

    def train(self, steps: int) -> float:
        total = 0.0
        for _ in range(steps):
            drawn = torch.randint(len(self.pairs), (self.batch_size,), generator=self.sampler).tolist()
            source, target = (self.batch([self.pairs[i][side] for i in drawn]) for side in (0, 1))
            previous = nn.functional.pad(target[:, :-1], (1, 0), value=START)
            logits, _ = self.network.decode(source, self.network.encode(source), previous)
            loss = nn.functional.cross_entropy(logits.mT, target, ignore_index=PAD)
            self.optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
            self.optimizer.step()
            total += loss.item()
        return total / steps

    def predict(self, sentences: list[list[str]], language: str) -> list[list[str]]:
        words = sorted({word for sentence in sentences for word in sentence}, key=lambda w: (len(w), w))
        spelled = [new for i in range(0, len(words), 512) for new in self.spell(words[i : i + 512])]
        table = dict(zip(words, spelled, strict=True))
        return [[table[word] for word in sentence] for sentence in sentences]

    @torch.no_grad()
    def spell(self, words: list[str]) -> list[str]:
        source = self.batch(words)
        memory, state = self.network.encode(source), None
        ids = torch.full_like(source[:, :1], START)
        while ids.shape[1] < 3 * source.shape[1] + 10 and not (ids == END).any(1).all():
            logits, state = self.network.decode(source, memory, ids[:, -1:], state)
            ids = torch.cat([ids, logits.argmax(2)], 1)
        rows = [[*row, END] for row in ids.tolist()]
        return ["".join(self.symbols[i] for i in row[: row.index(END)]) for row in rows]

    def save(self, folder: Path) -> None:
        state = self.network.state_dict(), self.optimizer.state_dict(), self.sampler.get_state()
        torch.save(state, folder / "state.pt")

    def load(self, folder: Path) -> None:
        network, optimizer, sampler = torch.load(folder / "state.pt", map_location="cpu")
        self.network.load_state_dict(network)
        self.optimizer.load_state_dict(optimizer)
        self.sampler.set_state(sampler)
