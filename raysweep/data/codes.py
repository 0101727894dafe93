"""Language codes. MultiLexNorm's releases name the same sets in two ways; raysweep uses the short one."""

import locale
import re
import unicodedata
from collections.abc import Collection

from raysweep.tasks import Task

SIZES = "small|large|low|medium|high"  # of the training sets that inflection tasks publish side by side
LATER_LANGUAGES = ("id", "ja", "ko", "th", "vi")  # added to MultiLexNorm after its first twelve
_LONG_NAMES = {
    "da": "dan",
    "de": "deu",
    "en": "eng",
    "es": "spa",
    "hr": "hrv",
    "id": "ind",
    "iden": "ind_eng",
    "it": "ita",
    "ja": "jpn",
    "ko": "kor",
    "nl": "nld",
    "sl": "slv",
    "sr": "srp",
    "th": "tha",
    "tr": "tur",
    "trde": "tur_deu",
    "vi": "vie",
}
_CODES = {name: code for code, long_name in _LONG_NAMES.items() for name in (code, long_name)}


def canonical_code(name: str) -> str:
    """`tur_deu` becomes `trde`. A language that MultiLexNorm lacks keeps its name."""
    name = name.strip()
    return _CODES.get(name.lower(), name)


def find_code(name: str, codes: Collection[str]) -> str | None:
    """Which of `codes` a user means: `ja` finds `jpn` and the reverse, and `ang_small` finds `ang`."""
    if name in codes:
        return name
    spellings = {canonical_code(code): code for code in codes}
    return spellings.get(canonical_code(name)) or spellings.get(canonical_code(without_size(name)[0]))


def common_code(name: str) -> str | None:
    """The two-letter code of a language that has one, as from fr, fre, pt_BR, slovene or spanish-ps16."""
    if name in ("in", "my", "run"):  # Indonesian, Burmese and Rundi, but in a path they mean something else
        return None
    if len(name) == 3:
        from iso639 import Lang, is_language

        return (Lang(name).pt1 or None) if is_language(name, ("pt2b", "pt3")) else None
    name = re.sub(r"^([A-Za-z]{4,})[-_].*", r"\1", name)
    known = locale.normalize(name)
    return known.partition("_")[0] if "_" in known and name != known else None


def without_size(name: str) -> tuple[str, str | None]:
    """`ang_small` is the language `ang` with its small training set."""
    match = re.fullmatch(rf"(.+)[_-]({SIZES})", name.strip())
    return (match[1], match[2]) if match else (name, None)


def plain_spelling(name: str) -> str:
    """Equal for names that differ only by a slip in typing: case, width or a last full stop."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def is_multilexnorm_code(name: str) -> bool:
    return name.strip().lower() in _CODES


def spell_code(name: str, task: Task) -> str:
    """As results show it: MultiLexNorm's short code for its own task, and otherwise the user's spelling."""
    return canonical_code(name) if task.edits_text else name.strip()
