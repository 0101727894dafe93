"""Greedy decoding. Shapes: B words, L source positions, T target positions, W width, H heads, D = W / H."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from raysweep.data.vocabulary import END, FIRST_CHARACTER, MAX_WORD, START, Vocabulary
from raysweep.model.network import Network

_BATCH_POSITIONS = (
    4096  # source characters at once: enough for fast matrix products, few enough for the cache
)


@torch.inference_mode()
def decode(network: Network, vocabulary: Vocabulary, words: Sequence[str], language: str) -> list[str]:
    """Each word's normal form. Puts the network in eval mode.

    A word that the model cannot read comes back unchanged. One that it never ends comes back with
    MAX_WORD + 1 characters, so it equals no gold that the model can spell.
    """
    network.eval()
    device = network.output.weight.device
    # Words of one length make a batch with no padding and no masks.
    by_length: dict[int, dict[str, list[int]]] = defaultdict(dict)
    for word in dict.fromkeys(words):
        if (ids := vocabulary.encode(word)) is not None:
            by_length[len(ids)][word] = ids
    spelled: dict[str, str] = {}
    for length, group in by_length.items():
        batches = torch.tensor(list(group.values()), device=device).split(_BATCH_POSITIONS // length)
        place = vocabulary.languages.index(language)
        rows = [row for source_BL in batches for row in _greedy(network, source_BL, place).tolist()]
        for word, row in zip(group, rows, strict=True):
            spelled[word] = "".join(vocabulary.characters[i - FIRST_CHARACTER] for i in row if i != END)
    return [spelled.get(word, word) for word in words]


def _greedy(network: Network, source_BL: Tensor, place: int) -> Tensor:
    """The ids of each word's normal form, filled up with END."""
    language = source_BL.new_full((1,), place)
    memory_BLW = network.encode(source_BL, language)
    layers = [_CachedLayer(layer, memory_BLW) for layer in network.core.decoder.layers]
    ids_BT = source_BL.new_full((len(source_BL), MAX_WORD + 2), END)
    ids_BT[:, 0] = START
    rows = torch.arange(len(source_BL), device=source_BL.device)
    for position in range(MAX_WORD + 1):
        x_BW = network.embed(ids_BT[rows, : position + 1], language)[:, -1]
        for i, layer in enumerate(layers, len(layers)):
            x_BW = layer.step(x_BW)
            if network.adapters:
                x_BW = network.adapters[i](x_BW[:, None], language)[:, 0]
        chosen_B = network.output(network.core.decoder.norm(x_BW))[:, END:].argmax(-1) + END
        ids_BT[rows, position + 1] = chosen_B
        going = (chosen_B != END).nonzero()[:, 0]
        if not len(going):
            break
        if len(going) < len(rows):
            rows = rows[going]
            for layer in layers:
                layer.keep(going)
    return ids_BT[:, 1:]


class _CachedLayer:
    """A decoder layer that takes one position at a time and remembers its keys and values."""

    def __init__(self, layer: Any, memory_BLW: Tensor) -> None:
        self.layer = layer
        width = memory_BLW.shape[-1]
        cross = layer.multihead_attn
        self.source = linear(memory_BLW, cross.in_proj_weight[width:], cross.in_proj_bias[width:])
        self.target = self.source[:, :0]

    def step(self, x_BW: Tensor) -> Tensor:
        layer, width = self.layer, x_BW.shape[-1]
        own, cross = layer.self_attn, layer.multihead_attn
        projected = linear(x_BW, own.in_proj_weight, own.in_proj_bias)
        self.target = torch.cat([self.target, projected[:, None, width:]], 1)
        x_BW = layer.norm1(x_BW + _attend(own, projected[:, :width], self.target))
        query_BW = linear(x_BW, cross.in_proj_weight[:width], cross.in_proj_bias[:width])
        x_BW = layer.norm2(x_BW + _attend(cross, query_BW, self.source))
        return layer.norm3(x_BW + layer.linear2(layer.linear1(x_BW).relu_()))

    def keep(self, rows: Tensor) -> None:
        self.source, self.target = self.source[rows], self.target[rows]


def _attend(attention: nn.MultiheadAttention, query_BW: Tensor, keys_and_values: Tensor) -> Tensor:
    heads = (attention.num_heads, attention.head_dim)
    keys_BHLD, values_BHLD = keys_and_values.unflatten(-1, (2, *heads)).permute(2, 0, 3, 1, 4)
    query_BH1D = query_BW.unflatten(-1, heads)[:, :, None]
    mixed = nn.functional.scaled_dot_product_attention(query_BH1D, keys_BHLD, values_BHLD)
    return attention.out_proj(mixed.flatten(1))
