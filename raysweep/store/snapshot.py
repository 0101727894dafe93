"""One language's splits as bytes, so that a sweep folder needs no corpus beside it."""

import gzip
import json
import zlib

import numpy as np

from raysweep.data.corpus import Language, Split
from raysweep.store.records import LanguageRecord

_SPLITS = ("train", "dev", "test")


def pack(language: Language) -> bytes:
    splits = {name: getattr(language, name) for name in _SPLITS}
    document = {
        name: {"pairs": split.pairs, "tokens": split.tokens, "lengths": split.lengths}
        for name, split in splits.items()
    }
    return gzip.compress(json.dumps(document, default=np.ndarray.tolist).encode(), compresslevel=1, mtime=0)


def unpack(data: bytes, record: LanguageRecord) -> Language | None:
    """None if the bytes are torn."""
    try:
        document = json.loads(gzip.decompress(data))
    except (OSError, EOFError, ValueError, zlib.error):
        return None
    train, dev, test = (_split(**document[name]) for name in _SPLITS)
    return Language(train, dev, test, record.test_source)


def _split(pairs: list[list[str]], tokens: list[int], lengths: list[int] | None = None) -> Split:
    sentences = None if lengths is None else np.array(lengths, np.int32)
    return Split(tuple((raw, gold) for raw, gold in pairs), np.array(tokens, np.int32), sentences)
