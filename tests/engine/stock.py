"""Plain PyTorch on padded words, which every step is held to."""

import math

import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.optim import lr_scheduler

from raysweep.data.vocabulary import END, PAD, START
from raysweep.engine import weights
from raysweep.model.network import Network


class Stock:
    """`torch.nn.Transformer`, from the given flat weights, on the words of a step's corpus."""

    def __init__(self, step, flat):
        self.layout, corpus = step.layout, step.lexicon.corpus
        self.network = Network(self.layout.settings, corpus.vocabulary)
        self.network.load_state_dict(weights.state_dict(self.layout, flat))
        self.pairs = {
            word: (*pair, corpus.vocabulary.languages.index(code))
            for (code, name), words in step.lexicon.words.items()
            for word, pair in zip(words, getattr(corpus.languages[code], name).pairs, strict=True)
        }

    def logits_and_target(self, marks):
        """The batch's words are encoded anew from the corpus."""
        vocabulary = self.layout.vocabulary
        raws, golds, languages = zip(*(self.pairs[word] for word in marks[marks > 0]), strict=True)
        source, target = (
            pad_sequence([torch.tensor(encode(word)) for word in side], True, PAD)
            for encode, side in ((vocabulary.encode_source, raws), (vocabulary.encode_target, golds))
        )
        previous = F.pad(target[:, :-1], (1, 0), value=START)
        return self.network(source, previous, torch.tensor(languages)), target

    def backward(self, marks, smoothing=0.0):
        """Returns the loss."""
        logits, target = self.logits_and_target(marks)
        loss = F.cross_entropy(logits.mT, target, ignore_index=PAD, label_smoothing=smoothing)
        self.network.zero_grad()
        loss.backward()
        return loss.item()

    def gradient(self):
        return weights.flatten(
            self.layout, {key: value.grad for key, value in self.network.named_parameters()}
        )

    def mistakes(self, marks):
        """How many symbols of each word it gets wrong, and how many there are in all."""
        self.network.eval()
        logits, target = self.logits_and_target(marks)
        wrong = (logits[..., END:].argmax(-1) + END != target) & (target != PAD)
        return wrong.sum(1).numpy(), (target != PAD).sum().item()

    def trained(self, train, marks_by_step):
        """The flat weights after those steps."""
        optimizer = torch.optim.AdamW(self.network.parameters(), train.lr, weight_decay=train.weight_decay)
        rates = scheduler(optimizer, train)
        for marks in marks_by_step:
            self.backward(marks, train.label_smoothing)
            # The keys' biases have no gradient but rounding noise, which AdamW would blow up.
            for key, value in self.network.named_parameters():
                if key.endswith("in_proj_bias"):
                    value.grad.chunk(3)[1].zero_()
            optimizer.step()
            rates.step()
        return weights.flatten(self.layout, self.network.state_dict())


def scheduler(optimizer, train):
    warmup, rest = train.warmup, train.max_steps - train.warmup
    decay = {
        "constant": lambda: lr_scheduler.ConstantLR(optimizer, 1),
        "linear": lambda: lr_scheduler.LinearLR(optimizer, 1, 0, rest),
        "cosine": lambda: lr_scheduler.CosineAnnealingLR(optimizer, rest),
        "inverse_sqrt": lambda: lr_scheduler.LambdaLR(
            optimizer, lambda past: math.sqrt(max(warmup, 1) / (warmup + past + 1))
        ),
    }[train.schedule]()
    if not warmup:
        return decay
    rise = lr_scheduler.LinearLR(optimizer, 1 / warmup, 1, warmup - 1)
    return lr_scheduler.SequentialLR(optimizer, [rise, decay], [warmup])
