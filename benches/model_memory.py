"""The peak memory of a process that loads one of the models of `models.py` and calls it."""

import argparse
import sys
from pathlib import Path

from processes import peak_megabytes

# How each library makes `call` from the files that start with `stem`.
LOADERS = {
    "framestride": "import framestride; call = framestride.Model(stem + '.pte')",
    "PyTorch": (
        "import torch; model = torch.load(stem + '.pt', weights_only=False); "
        "call = lambda x: model(torch.from_numpy(x))"
    ),
    "ONNX Runtime": (
        "import onnxruntime; session = onnxruntime.InferenceSession(stem + '.onnx'); "
        "call = lambda x: session.run(None, {'x': x})"
    ),
}
SCRIPT = """
import sys, numpy
stem = sys.argv[1]
{loader}
for _ in range(3):
    call(numpy.load(stem + '.npy'))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where `models.py` wrote its files")
    print(f"{'Peak MB':<18}" + "".join(f"{name:>14}" for name in LOADERS))
    for program in sorted(parser.parse_args().folder.glob("*.pte")):
        stem = str(program.with_suffix(""))
        scripts = (SCRIPT.format(loader=loader) for loader in LOADERS.values())
        peaks = (peak_megabytes([sys.executable, "-c", script, stem]) for script in scripts)
        print(f"{program.stem:<18}" + "".join(f"{peak:>14.0f}" for peak in peaks))


if __name__ == "__main__":
    main()
