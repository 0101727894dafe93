"""Writes one corpus in every format and layout, the way that the usual tools do."""

import csv
import json

import pyarrow
import pyarrow.ipc
import pyarrow.parquet

AWKWARD = [
    "NA",
    "null",
    "nan",
    '"',
    '""',
    '"hi"',
    "#tag",
    "007",
    ",",
    ";",
    "a\u2028b",
    "\u2028",
    "c\u0085",
    "a\u0301",
]
LONG_NAMES = {"en": "eng", "trde": "tur_deu", "no": "no"}
HUB_NAMES = {"train": "train", "dev": "validation", "test": "test"}


def sentences(tag, count):
    fixed = [
        [(word, word) for word in AWKWARD],
        [("some", "something"), ("thing", ""), ("gonna", "going to")],
    ]
    return fixed + [[("u", "you"), (f"{tag}{i}", f"{tag}{i}"), ("é", "É")] for i in range(count)]


def masked(split):
    return [[(raw, "") for raw, _ in sentence] for sentence in split]


CORPUS = {
    "en": {"train": sentences("a", 8), "dev": sentences("b", 2), "test": sentences("c", 3)},
    "no": {"train": sentences("d", 18)},
    "trde": {"train": sentences("e", 8), "dev": sentences("f", 4), "test": masked(sentences("g", 3))},
}


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def norm_text(split, between="\t"):
    return "".join("".join(f"{raw}{between}{gold}\n" for raw, gold in sentence) + "\n" for sentence in split)


def records(split, raw_name="raw", **more):
    return [{raw_name: [raw for raw, _ in s], "norm": [gold for _, gold in s], **more} for s in split]


def each_split():
    return [(code, name, split) for code, splits in CORPUS.items() for name, split in splits.items()]


def pooled(name):
    return [
        record for code, own, split in each_split() if own == name for record in records(split, lang=code)
    ]


def write_arrow(path, rows):
    table = pyarrow.Table.from_pylist(rows)
    with pyarrow.ipc.new_stream(put(path, ""), table.schema) as writer:
        writer.write_table(table)


def norm(root):
    for code, name, split in each_split():
        put(root / code / f"{name}.norm", norm_text(split))


def norm_without_trailing_tabs_under_data(root):
    for code, name, split in each_split():
        put(root / "data" / LONG_NAMES[code] / f"{name}.norm", norm_text(split).replace("\t\n", "\n"))


def norm_by_split_from_a_mac(root):
    for code, name, split in each_split():
        group = "new_languages" if code == "no" else "original_languages"
        if split != masked(split):
            put(root / "data" / name / group / code / f"{name}.norm", norm_text(split))
        if name != "train":
            path = root / "data" / f"{name}_masked" / group / code / f"{name}.norm.masked"
            put(path, norm_text(masked(split), between=""))
    put(root / "data/train/new_languages_rm/no/train.norm", norm_text(sentences("stale", 9)))
    put(root / "data/train/new_languages_rm/xx/train.norm", norm_text(sentences("stale", 9)))
    for junk in ["data/.DS_Store", "data/train/new_languages/no/._train.norm", "__MACOSX/en/train.norm"]:
        put(root / junk, b"\0\5\26\7\xff")


def parquet_shards(root):
    for name, hub_name in HUB_NAMES.items():
        table = pyarrow.Table.from_pylist(pooled(name))
        for i, shard in enumerate([table[:3], table[3:]]):
            pyarrow.parquet.write_table(shard, put(root / f"data/{hub_name}-0000{i}-of-00002.parquet", ""))


def parquet_by_language(root):
    for code, name, split in each_split():
        table = pyarrow.Table.from_pylist(records(split, raw_name="orig"))
        path = root / LONG_NAMES[code] / f"{HUB_NAMES[name]}-00000-of-00001.parquet"
        pyarrow.parquet.write_table(table, put(path, ""))


def arrow(root):
    put(root / "dataset_dict.json", "{}")
    for name, hub_name in HUB_NAMES.items():
        write_arrow(root / hub_name / "data-00000-of-00001.arrow", pooled(name))
        write_arrow(root / hub_name / "cache-0123abcd.arrow", pooled("train")[:2])
        put(root / hub_name / "state.json", "{}")


def json_at_the_root(root):
    for name in HUB_NAMES:
        put(root / f"{name}.json", json.dumps(pooled(name), indent=1, ensure_ascii=False))


def json_lines_by_language(root, ending="jsonl"):
    for code, name, split in each_split():
        lines = [json.dumps(record, ensure_ascii=False) + "\n" for record in records(split)]
        put(root / code / f"{name}.{ending}", "".join(lines))


def json_lines_named_json(root):
    json_lines_by_language(root, "json")


def spreadsheet(ending, header=("raw", "norm"), between=(), **dialect):
    def save(root):
        for code, name, split in each_split():
            with put(root / code / f"{name}.{ending}", "").open("w", encoding="utf-8", newline="") as stream:
                writer = csv.writer(stream, lineterminator="\n", **dialect)
                writer.writerow(header)
                for sentence in split:
                    writer.writerows([*sentence, between])

    return save


def bare_tsv(root):
    for code, name, split in each_split():
        put(root / code / f"{name}.tsv", "raw\tnorm\n" + norm_text(split))


TEXT_SAVERS = {
    "norm": norm,
    "norm without trailing tabs": norm_without_trailing_tabs_under_data,
    "json": json_at_the_root,
    "json lines": json_lines_by_language,
    "json lines named json": json_lines_named_json,
    "csv": spreadsheet("csv"),
    "csv from a European Excel": spreadsheet("csv", ("Raw", "NORM"), ("", ""), delimiter=";"),
    "tsv quoted": spreadsheet("tsv", delimiter="\t"),
    "tsv all quoted": spreadsheet("tsv", delimiter="\t", quoting=csv.QUOTE_ALL),
    "tsv bare": bare_tsv,
}
SAVERS = TEXT_SAVERS | {
    "norm by split": norm_by_split_from_a_mac,
    "parquet shards": parquet_shards,
    "parquet by language": parquet_by_language,
    "arrow": arrow,
}
