"""Scores and speed of an exported normalizer.

    python -m benchmarks.models MODEL CORPUS [--split dev] [--language en] [--only scores|speed|predict]

Scores go through `normalize` and `score`. On dev they flatter the guard, which was fitted there: the card has
the cross-validated figure. A model for g2p or inflection gets only the timings of `predict`.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean, median, quantiles

from threadpoolctl import threadpool_info

import raysweep
from raysweep.data.corpus import Split
from raysweep.data.formats.norm import format_norm
from raysweep.data.loading import load_corpus
from raysweep.data.reading import Reader
from raysweep.data.sentence import Location, Sentence, all_pairs
from raysweep.data.writing import write_norm
from raysweep.model.predictor import Predictor
from raysweep.tasks import Task

COMMAND = [sys.executable, "-m", "raysweep"]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def print_scores(model: Path, files: dict[str, Path], scratch: Path) -> None:
    counts = json.loads((model / "guard.json").read_bytes())["counts"]
    print("| Language | Table | Network | Guarded | Unseen right words broken |\n|---|---|---|---|---|")
    rows = {}
    for code, gold in files.items():
        table, known = counts[code]["table"], counts[code]["golds"]
        outputs = [scratch / f"{name}.norm" for name in ("table", "network", "guarded")]
        sentences = list(Reader(purpose="input").split(gold))
        with outputs[0].open("wb") as stream:
            write_norm(((s, [table.get(word, word) for word in s.words]) for s in sentences), stream)
        raysweep.normalize(model, gold, output=outputs[1], language=code, model_only=True)
        raysweep.normalize(model, gold, output=outputs[2], language=code)
        tokens = zip(all_pairs(sentences), all_pairs(Reader().split(outputs[2])), strict=True)
        broken = [new != raw for (raw, right), (_, new) in tokens if raw == right and raw not in known]
        rows[code] = [*(raysweep.score(gold, output)["err"] for output in outputs), fmean(broken)]
    rows["mean"] = list(map(fmean, zip(*rows.values(), strict=True)))
    for code, (*errs, share) in rows.items():
        print(f"| {code} | {' | '.join(f'{err:.3f}' for err in errs)} | {share:.2%} |")


def print_speed(model: Path, code: str, file: Path, scratch: Path) -> None:
    """Start-up is the same call on a file of one word. No model has met a word before it is timed."""
    sentences = [sentence.words for sentence in Reader(purpose="input").split(file)]
    words, one_word = sum(map(len, sentences)), scratch / "one.norm"
    one_word.write_text(f"{sentences[0][0]}\n")
    for name, model_only in [("guarded", False), ("network", True)]:
        run = partial(
            raysweep.normalize, model, output=scratch / "out.norm", language=code, model_only=model_only
        )
        start_up, whole = (median(seconds(partial(run, path)) for _ in range(3)) for path in (one_word, file))
        normalizer = raysweep.Normalizer(model, code, model_only=model_only)
        calls = [1000 * seconds(partial(normalizer.text, " ".join(sentence))) for sentence in sentences]
        print(
            f"{name}: {words:,} words of {code} at {words / (whole - start_up):,.0f} a second "
            f"after {start_up:.2f} s of start-up; a sentence a call: {median(calls):.2f} ms at the median "
            f"and {quantiles(calls, n=10)[-1]:.2f} ms at the 90th percentile"
        )


def print_predict(model: Path, task: Task, code: str, train: Split, scratch: Path) -> None:
    """On distinct words that no table has: the start of one training word, and the end of another."""
    rng, file = random.Random(0), scratch / ("in.norm" if task.edits_text else "in.tsv")
    for size in (1_000, 10_000):
        raws: dict[str, None] = {}
        for _ in range(10 * size):
            first, (second, tab, tags) = (rng.choice(train.pairs)[0].partition("\t") for _ in range(2))
            raws[first[0][: len(first[0]) // 2 + 1] + second[len(second) // 2 :] + tab + tags] = None
        words = list(raws)[:size]
        file.write_text("".join(f"{word}\n" for word in words))
        output = scratch / f"out{file.suffix}"
        command = [*COMMAND, "predict", model, file, "--language", code, "--output", output]
        by_command = seconds(partial(subprocess.run, command, check=True))
        from_python = seconds(partial(raysweep.predict, model, file, output=output, language=code))
        print(
            f"predict, {len(words):,} words: {by_command:.2f} s by command, {from_python:.2f} s from Python"
        )


def save(split: Split, path: Path) -> Path:
    path.write_text(
        "".join(format_norm(Sentence(list(pairs), None, Location(path))) for pairs in split.sentences)
    )
    return path


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument(
        "--language", help="the one to time, such as fre or ang_small; default: en, or the first"
    )
    parser.add_argument("--only", choices=["scores", "speed", "predict"])
    options = parser.parse_args()
    model, predictor = options.model, Predictor(options.model, model_only=True)
    task, codes = predictor.task, predictor.languages
    code = options.language or ("en" if "en" in codes else codes[0])
    wanted = codes if task.edits_text else [code]
    languages = load_corpus(options.corpus, wanted, task=task.name).languages
    kernels = {
        str(library.get("architecture")) for library in threadpool_info() if library["user_api"] == "blas"
    }
    print(f"{os.cpu_count()} cores; BLAS kernels: {', '.join(sorted(kernels))}")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if task.edits_text:
            files = {
                name: save(getattr(own, options.split), scratch / f"{name}.norm")
                for name, own in languages.items()
            }
            if options.only in (None, "scores"):
                print_scores(model, files, scratch)
            if options.only in (None, "speed"):
                print_speed(model, code, files[code], scratch)
        if options.only in (None, "predict"):
            print_predict(model, task, code, languages[predictor.find_language(code)].train, scratch)


if __name__ == "__main__":
    main()
