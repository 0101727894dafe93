"""A training step of yoyodyne from PyPI beside ours, on one core, with the same g2p words and model shape.

python -m benchmarks.peer TRAIN.tsv [ENVIRONMENT]

TRAIN.tsv is a file of SIGMORPHON 2020's task 1, such as fre_train.tsv. If the folder ENVIRONMENT does not
exist, yoyodyne is installed there, on top of this Python's packages so that both use the same torch.
"""

import json
import os
import site
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

from raysweep.bench import product
from raysweep.bench.job import Job
from raysweep.data.corpus import Corpus, Language, Split
from raysweep.engine import sizing
from raysweep.study.settings import ModelSettings
from raysweep.tasks import get_task

YOYODYNE = "yoyodyne==0.5.27"
# What it imports. It also lists torchvision and torchaudio, which would bring another torch.
ITS_IMPORTS = [
    "jsonargparse[signatures]<5",
    "lightning<3",
    "maxwell",
    "omegaconf",
    "torchmetrics<2",
    "wandb<1",
]
PRECISIONS = ["32-true", "bf16-mixed", "bf16-true"]


def install(folder: Path) -> None:
    venv.create(folder)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (packages / "raysweep.pth").write_text("\n".join(site.getsitepackages()))
    for wanted in (ITS_IMPORTS, ["--no-deps", YOYODYNE]):
        subprocess.run([folder / "bin" / "python", "-m", "pip", "install", "--quiet", *wanted], check=True)


def main(words: Path, environment: Path = Path("outputs/yoyodyne")) -> None:
    if not environment.exists():
        install(environment)
    task, model = get_task("g2p"), ModelSettings()
    split = Split.of(task.pair(*line.split("\t")) for line in words.read_text("utf-8").splitlines())
    job = Job(Corpus({"xx": Language(split, split, split, "official")}, task), model, "cpu", 1, seconds=4)

    with tempfile.TemporaryDirectory() as folder:
        # As we read them, so that both see the same symbols.
        same_words = Path(folder, "train.tsv")
        same_words.write_text("".join("\t".join(split.pairs[i]) + "\n" for i in split.tokens), "utf-8")
        settings = {**model.model_dump(), "batch_size": job.trial().train.batch_size}
        script = Path(__file__).with_name("peer_step.py")
        command: list[str | Path] = [
            environment / "bin" / "python",
            script,
            same_words,
            json.dumps(settings),
            *PRECISIONS,
        ]
        output = subprocess.check_output(command, env=os.environ | {"WANDB_MODE": "disabled"})
    theirs = json.loads(output.splitlines()[-1])
    ours = product.engine(job)

    print(f"{'':<28}{'parameters':>12}{'ms a step':>12}")
    for precision, seconds in theirs["seconds"].items():
        print(f"{f'yoyodyne, {precision}':<28}{theirs['parameters']:>12,}{1e3 * seconds:>12.1f}")
    print(f"{'raysweep':<28}{sizing.parameters(model, job.corpus.vocabulary):>12,}{1e3 * ours:>12.1f}")
    print(f"raysweep is {min(theirs['seconds'].values()) / ours:.1f} times as fast as yoyodyne at its best")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
