"""The model in plain PyTorch: the definition that the engine is held to, and the format of stored weights."""

import torch
from torch import Tensor, nn

from raysweep.data.vocabulary import PAD, Vocabulary
from raysweep.study.settings import ModelSettings


class Adapter(nn.Module):
    """One residual bottleneck per language, side by side. Each starts as the identity."""

    def __init__(self, width: int, bottleneck: int, languages: int) -> None:
        super().__init__()
        self.bottleneck = bottleneck
        self.down = nn.Linear(width, languages * bottleneck)
        self.up = nn.Linear(languages * bottleneck, width, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor, language: Tensor) -> Tensor:
        owner = torch.arange(self.down.out_features, device=x.device) // self.bottleneck
        return x + self.up(self.down(x).relu() * (owner == language[:, None, None]))


class Network(nn.Module):
    """A character encoder-decoder that reads one word and spells its normal form.

    Words are padded id tensors [words, length]; `language` [words] holds places in `vocabulary.languages`.
    """

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__()
        width, layers, languages = settings.width, settings.layers, len(vocabulary.languages)
        self.characters = nn.Embedding(len(vocabulary), width)
        self.positions = nn.Embedding(vocabulary.positions, width)
        # The stock encoder but for nested tensors, which warn about an odd number of heads.
        layer = nn.TransformerEncoderLayer(
            width, settings.heads, settings.feedforward, settings.dropout, batch_first=True
        )
        encoder = nn.TransformerEncoder(layer, layers, nn.LayerNorm(width), enable_nested_tensor=False)
        self.core = nn.Transformer(
            width,
            settings.heads,
            num_decoder_layers=layers,
            dim_feedforward=settings.feedforward,
            dropout=settings.dropout,
            custom_encoder=encoder,
            batch_first=True,
        )
        self.output = nn.Linear(width, len(vocabulary))
        # These come last, so that under one seed an arm that has them starts from the plain arm's weights.
        self.tags = nn.Embedding(languages, width) if settings.language_tag else None
        self.adapters = nn.ModuleList()
        if settings.adapter:
            self.adapters.extend(Adapter(width, settings.adapter, languages) for _ in range(2 * layers))

    def embed(self, ids: Tensor, language: Tensor) -> Tensor:
        x = self.characters(ids) + self.positions.weight[: ids.shape[1]]
        return x if self.tags is None else x + self.tags(language)[:, None]

    def encode(self, source: Tensor, language: Tensor) -> Tensor:
        x = self.embed(source, language)
        for i, layer in enumerate(self.core.encoder.layers):
            x = layer(x, src_key_padding_mask=source == PAD)
            if self.adapters:
                x = self.adapters[i](x, language)
        return self.core.encoder.norm(x)

    def decode(self, memory: Tensor, source: Tensor, previous: Tensor, language: Tensor) -> Tensor:
        """The logits of the character after each of `previous`."""
        length = previous.shape[1]
        future = torch.ones(length, length, dtype=torch.bool, device=previous.device).triu(1)
        x = self.embed(previous, language)
        for i, layer in enumerate(self.core.decoder.layers, len(self.core.encoder.layers)):
            x = layer(x, memory, tgt_mask=future, tgt_is_causal=True, memory_key_padding_mask=source == PAD)
            if self.adapters:
                x = self.adapters[i](x, language)
        return self.output(self.core.decoder.norm(x))

    def forward(self, source: Tensor, previous: Tensor, language: Tensor) -> Tensor:
        return self.decode(self.encode(source, language), source, previous, language)
