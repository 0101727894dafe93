"""Language codes. MultiLexNorm's releases name the same sets in two ways; raysweep uses the short one."""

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
