"""How long it takes to load, audit and score corpora, and to export and use a model.

    python -m benchmarks.data DATA [--sweep DIR] [--only load|lists|model]

Run it from the checkout. DATA is MultiLexNorm's 17 languages as <language>/<split>.norm, with English test
gold. The model is the paper's, trained on English for 1,000 steps: minutes on a CPU, and kept in --sweep.
The word lists are generated. Each row is one new process, from its start to its end.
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
BY_SENTENCE = """
import sys, raysweep
normalizer = raysweep.Normalizer(sys.argv[1])
for line in open(sys.argv[2], encoding="utf-8"):
    normalizer.text(line)
"""
AT_ONCE = """
import sys, raysweep
raysweep.Normalizer(sys.argv[1]).words(open(sys.argv[2], encoding="utf-8").read().split())
"""


def report(label, arguments, words=None):
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, code, usage = os.wait4(process.pid, 0)
    wall, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    assert code == 0, label
    rate = f"{words / wall:10,.0f} words/s" if words else ""
    print(f"{label:<52}{wall:7.2f} s {cpu:7.2f} s CPU {usage.ru_maxrss / 1024:6,.0f} MB{rate}", flush=True)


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


def train_english(data, sweep):
    from tests.model.sweeps import train

    train(sweep, {"data": str(data), "languages": ["en"], "seeds": [0], "train": {"max_steps": 1000}})


def write_inputs(test, scratch):
    """The test file as text, and a hundred copies in which about every fiftieth word is new."""
    from raysweep.data.formats import read_file

    rng, sentences = random.Random(0), [sentence.pairs for sentence in read_file(test)]
    lines = (" ".join(raw for raw, _ in sentence) + "\n" for sentence in sentences)
    (scratch / "test.txt").write_text("".join(lines), "utf-8")
    (scratch / "line.txt").write_text("c u tmrw\n")
    with (scratch / "x100.norm").open("w", encoding="utf-8") as file:
        for sentence in sentences * 100:
            for raw, gold in sentence:
                typo = "".join(rng.choices("etaoins", k=3)) if rng.random() < 0.02 else ""
                file.write(f"{raw}{typo}\t{gold}\n")
            file.write("\n")
    return sum(map(len, sentences))


def time_model(data, sweep, scratch):
    apart(train_english, data, sweep)
    test, model, text = data / "en/test.norm", scratch / "model", scratch / "test.txt"
    words = apart(write_inputs, test, scratch)
    report("export", ["-m", "raysweep", "export", sweep, "--language", "en", "--to", model])
    normalize, score = ["-m", "raysweep", "normalize", model], ["-m", "raysweep", "score"]
    report("normalize, one line", [*normalize, scratch / "line.txt"])
    report("normalize, English test as text", [*normalize, text], words)
    for name, gold, count in [("English test", test, words), ("x100", scratch / "x100.norm", 100 * words)]:
        report(f"normalize, {name} as .norm", [*normalize, gold, "-o", scratch / "pred.norm"], count)
        report(f"score, {name}", [*score, gold, scratch / "pred.norm"], count)
    report("Normalizer.words, English test at once", ["-c", AT_ONCE, model, text], words)
    report("Normalizer.text, English test a sentence a call", ["-c", BY_SENTENCE, model, text], words)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sweep", type=Path, default=Path("outputs/benchmark-english"))
    parser.add_argument("--only", choices=["load", "lists", "model"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.only in (None, "load"):
            time_loading(options.data, Path(scratch))
        if options.only in (None, "lists"):
            time_word_lists(Path(scratch))
        if options.only in (None, "model"):
            time_model(options.data, options.sweep, Path(scratch))


if __name__ == "__main__":
    main()
