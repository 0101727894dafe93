"""Whether the paper's shape compiles for an H100 to the same machine code as at an earlier commit.

    python -m benchmarks.instructions [COMMIT]

It needs no GPU. If the code is the same, the kernels' numbers and speed on that card are too. The default is
the last commit whose kernels ran on one. Exits 1 if a kernel differs.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import triton

CHECKOUT = Path(__file__).parents[1]
LAST_RUN_ON_A_GPU = "82c9e76"
# Runs in either tree, and leaves each launch's binary in the folder that it is given.
_COMPILE = """
import json, pathlib, runpy, sys
folder, sys.argv[1:] = pathlib.Path(sys.argv[1]), ["9.0", "{}"]
kernels = runpy.run_module("tests.engine.compile_for", run_name="__main__")["kernels"]
for index, kernel in enumerate(kernels):
    (folder / f"{index}.cubin").write_bytes(kernel.asm["cubin"])
"""


def machine_code(tree: Path, default_fusion: bool) -> list[tuple[str, int, list[str]]]:
    """For each launch: its kernel's name, its bytes of shared memory, and its instructions."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(tree), *sys.path]),
        "TRITON_INTERPRET": "0",
        "TRITON_DEFAULT_FP_FUSION": str(int(default_fusion)),
    }
    with tempfile.TemporaryDirectory() as folder:
        printed = subprocess.check_output([sys.executable, "-c", _COMPILE, folder], cwd=tree, env=environment)
        return [
            (name, shared, instructions(Path(folder, f"{index}.cubin")))
            for index, (name, shared) in enumerate(json.loads(printed))
        ]


def instructions(cubin: Path) -> list[str]:
    """Less the addresses of spilled registers: Triton 3.6's assembler picks others from run to run."""
    command = [triton.knobs.nvidia.nvdisasm.path, "-c", cubin]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = re.findall(r"^\s*/\*[0-9a-f]+\*/\s*(.*;)", listing, re.MULTILINE)
    if not found:
        sys.exit(f"nvdisasm listed no instruction:\n{listing}")
    return [re.sub(r"\[R1(\+\w+)?\]", "[stack]", instruction) for instruction in found]


def main(commit: str = LAST_RUN_ON_A_GPU) -> None:
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.check_output(["git", "archive", commit], cwd=CHECKOUT)
        subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
        # Triton fused by default then. Today's code must ask for it, whatever the default is.
        before, after = machine_code(Path(earlier), True), machine_code(CHECKOUT, False)
    print(f"Triton {triton.__version__}, sm_90: instructions at {commit}, and now")
    for old, new in zip(before, after, strict=True):
        print(f"{new[0]:<16}{len(old[2]):>8,}{len(new[2]):>8,}  {'same' if old == new else 'DIFFERENT'}")
    sys.exit(before != after)


if __name__ == "__main__":
    main(*sys.argv[1:])
