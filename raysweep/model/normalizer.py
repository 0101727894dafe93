"""An exported model, ready to use."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import safetensors.torch
import torch

from raysweep.data.codes import canonical_code
from raysweep.data.formats import refuse_lfs_pointer
from raysweep.data.vocabulary import MAX_WORD
from raysweep.errors import RaysweepError
from raysweep.model.decoding import decode
from raysweep.model.network import Network
from raysweep.model.running_text import SPACES, split_chunk
from raysweep.model.saved import SETTINGS, WEIGHTS, SavedModel, read_settings

_REMEMBERED_WORDS = 200_000


class Normalizer:
    """Normalizes words and text with the model that `raysweep export` wrote to `folder`.

    `language` is one of `languages`, those that it was trained on; by default the one it was exported for.
    """

    def __init__(self, folder: str | Path, language: str | None = None) -> None:
        self.settings = read_settings(Path(folder))
        self.languages = self.settings.trial.subset
        self.language = self._trained(language or self.settings.language)
        self._network = _load_network(Path(folder), self.settings)
        self._remembered: dict[str, dict[str, str]] = {code: {} for code in self.languages}

    def words(self, words: Iterable[str], language: str | None = None) -> list[str]:
        """One prediction for each word, as trials are scored: with a space for a split, empty for a merge."""
        if isinstance(words, str):
            raise RaysweepError("words() takes a list of words. For running text, use text().")
        words = list(words)
        code = self._trained(language or self.language)
        known = self._remembered[code]
        if len(known) > _REMEMBERED_WORDS:
            known = self._remembered[code] = {}
        new = [word for word in dict.fromkeys(words) if word not in known and len(word) <= MAX_WORD]
        known.update(zip(new, decode(self._network, self.settings.vocabulary, new, code), strict=True))
        return [known.get(word, word) for word in words]

    def text(self, text: str, language: str | None = None) -> str:
        """Replaces the words, and keeps white space, punctuation, URLs, mentions and hashtags as they are."""
        parts = SPACES.split(text)
        replaced = self.chunks(parts[::2], language)
        parts[::2] = [replaced[chunk] for chunk in parts[::2]]
        return "".join(parts)

    def chunks(self, chunks: Iterable[str], language: str | None = None) -> dict[str, str]:
        """What each stretch of running text between white space becomes."""
        split = {chunk: split_chunk(chunk) for chunk in dict.fromkeys(chunks)}
        words = [word for _, word, _ in split.values() if word]
        predicted = dict(zip(words, self.words(words, language), strict=True))
        # A merge would delete its word, and a model without context cannot know that a neighbour took it in.
        return {
            chunk: before + (predicted.get(word, "").strip(" ") or word) + after
            for chunk, (before, word, after) in split.items()
        }

    def _trained(self, language: str) -> str:
        if (code := canonical_code(language)) not in self.languages:
            raise RaysweepError(f"This model was trained on {', '.join(self.languages)}, not on {language}.")
        return code


def _load_network(folder: Path, settings: SavedModel) -> Network:
    path = folder / WEIGHTS
    refuse_lfs_pointer(path)
    weights = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(weights).hexdigest() != settings.weights_sha256:
        raise RaysweepError(f"{path} is missing or damaged. Copy or export the model again.")
    with torch.random.fork_rng(
        devices=[]
    ):  # building a network draws numbers; the caller's stream is not ours
        network = Network(settings.trial.model, settings.vocabulary)
    try:
        network.load_state_dict(safetensors.torch.load(weights))
    except (RuntimeError, safetensors.SafetensorError):
        raise RaysweepError(f"{path} does not fit {SETTINGS} beside it. Export the model again.") from None
    return network
