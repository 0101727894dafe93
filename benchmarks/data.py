"""How long it takes to load, audit, plan and score corpora.

    python -m benchmarks.data DATA [--only load|lists|score]

Run it from the checkout. DATA is MultiLexNorm's 17 languages as <language>/<split>.norm, with English test
gold. The word lists are generated. Each row is one new process, from its start to its end.
"""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

LOAD = "import sys; from raysweep.data.loading import load_corpus; load_corpus(sys.argv[1])"


def report(label, arguments):
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, code, usage = os.wait4(process.pid, 0)
    wall, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    assert code == 0, label
    print(f"{label:<52}{wall:7.2f} s {cpu:7.2f} s CPU {usage.ru_maxrss / 1024:6,.0f} MB", flush=True)


def apart(function, *arguments):
    """A child's peak memory starts from its parent's, so this process must stay small."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def write_corpus(data, folder, ending, copies):
    """No two copies share a word, so that no cache serves the larger corpus better."""
    import pyarrow.parquet

    from raysweep.data.loading import read_releases

    for code, release in read_releases(data).languages.items():
        (folder / code).mkdir(parents=True)
        for name, split in (release.masked | release.gold).items():
            marks = ["", *map(str, range(1, copies))]
            sentences = [[(r + mark, g and g + mark) for r, g in s.pairs] for mark in marks for s in split]
            records = [{"raw": [r for r, _ in s], "norm": [g for _, g in s]} for s in sentences]
            path = folder / code / f"{name}.{ending}"
            with path.open("w", encoding="utf-8", newline="") as file:
                if ending == "parquet":
                    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
                elif ending == "json":
                    json.dump(records, file)
                elif ending == "csv":
                    csv.writer(file).writerows(
                        [("raw", "norm"), *(row for s in sentences for row in [*s, ()])]
                    )
                else:
                    file.writelines("".join(f"{r}\t{g}\n" for r, g in s) + "\n" for s in sentences)


def time_loading(data, scratch):
    for ending in ("norm", "parquet", "json", "csv"):
        for copies in (1, 10):
            folder = scratch / f"{ending}-{copies}"
            apart(write_corpus, data, folder, ending, copies)
            report(f"load 17 languages, .{ending}, x{copies}", ["-c", LOAD, folder])
    for copies in (1, 10):
        report(
            f"data check, .norm, x{copies}", ["-m", "raysweep", "data", "check", scratch / f"norm-{copies}"]
        )


def write_word_lists(folder, task, languages, words):
    """Invented words of 4 to 14 letters, with an alphabet to each language, split 80, 10 and 10%."""
    rng = random.Random(0)
    folder.mkdir()
    for language in range(languages):
        letters = [chr(0x100 + 7 * language + i) for i in range(30)]
        for name, share in [("train", 8), ("dev", 1), ("test", 1)]:
            stems = ("".join(rng.choices(letters, k=rng.randint(4, 14))) for _ in range(words * share // 10))
            if task == "g2p":
                lines = (f"{stem}\t{' '.join(stem[::-1])}\n" for stem in stems)
            else:
                lines = (f"{stem}\t{stem}{stem[:2]}\tV;IND;PST;{rng.randint(1, 3)};SG\n" for stem in stems)
            (folder / f"l{language:03}_{name}.tsv").write_text("".join(lines), "utf-8")


def time_word_lists(scratch):
    for task in ("g2p", "inflection"):
        folder = scratch / task
        apart(write_word_lists, folder, task, 100, 10_000)
        space = scratch / f"{task}.yaml"
        space.write_text(json.dumps({"task": task, "data": str(folder)}))
        report(f"plan, {task}, 100 languages of 10,000 words", ["-m", "raysweep", "plan", space])
    report(f"data check, {task}, the same", ["-m", "raysweep", "data", "check", folder, "--task", task])


def time_scoring(data, scratch):
    test, larger = data / "en/test.norm", scratch / "x100.norm"
    larger.write_bytes(test.read_bytes() * 100)
    for name, gold in [("English test", test), ("x100", larger)]:
        report(f"score, {name}", ["-m", "raysweep", "score", gold, gold])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["load", "lists", "score"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.only in (None, "load"):
            time_loading(options.data, Path(scratch))
        if options.only in (None, "lists"):
            time_word_lists(Path(scratch))
        if options.only in (None, "score"):
            time_scoring(options.data, Path(scratch))


if __name__ == "__main__":
    main()
