"""The corpus sizes in Rahbar, "The Curse of Multilinguality in Lexical Normalization" (arXiv:2609.00329)."""

from typing import NamedTuple


class Sizes(NamedTuple):
    train_tokens: int
    test_tokens: int
    percent_changed: float


PUBLISHED = {
    "da": Sizes(16_448, 3_758, 9.2),
    "de": Sizes(15_006, 5_082, 17.2),
    "en": Sizes(35_216, 29_421, 7.6),
    "es": Sizes(7_189, 6_635, 7.7),
    "hr": Sizes(54_416, 15_695, 6.6),
    "iden": Sizes(13_949, 4_366, 14.7),
    "it": Sizes(12_645, 1_996, 7.3),
    "nl": Sizes(12_381, 5_413, 29.7),
    "sl": Sizes(44_944, 15_021, 14.8),
    "sr": Sizes(56_823, 17_119, 7.4),
    "tr": Sizes(6_443, 1_639, 37.0),
    "trde": Sizes(12_773, 3_735, 24.1),
}
WITHOUT_DEV = frozenset({"da", "es", "it", "tr", "trde"})
