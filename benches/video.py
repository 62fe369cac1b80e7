"""Times the main job: 16 evenly spread frames to a normalised 224x224 f32 tensor.

framestride is timed as a whole process, which also writes its result to disk. TorchCodec is timed
inside this process, without its start-up, at the faster of its two settings.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from processes import peak_megabytes
from timing import best_milliseconds

FRAMES = 16
SIDE = 224


def run_framestride(program: Path, clip: Path, output: Path) -> float:
    """Returns the process's peak memory in MB."""
    options = f"--uniform {FRAMES} --size {SIDE}x{SIDE} --normalize imagenet --device cpu"
    return peak_megabytes([str(program), "frames", str(clip), *options.split(), "-o", str(output)])


def compare(ours: Callable[[], object], clip: Path, output: Path) -> tuple[float, float]:
    """Our time and TorchCodec's. It also checks that the results match."""
    import numpy as np
    import torch
    import torchcodec_peer as peer

    settings = peer.settings(clip, FRAMES, SIDE)
    own, *theirs = best_milliseconds([ours, *settings])
    for setting in settings:
        peer.require_same(setting(), torch.from_numpy(np.load(output)))
    return own, min(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", action="store_true", help="time TorchCodec too")
    parser.add_argument("program", type=Path)
    parser.add_argument("clips", type=Path, nargs="+")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "frames.npy")
        jobs = [partial(run_framestride, arguments.program, c, output) for c in arguments.clips]
        # This runs before PyTorch is imported, as a child's peak starts at its parent's size.
        peaks = [job() for job in jobs]
        for clip, job, peak in zip(arguments.clips, jobs, peaks, strict=True):
            if arguments.peers:
                own, peer = compare(job, clip, output)
                against = f"   TorchCodec {peer:5.0f} ms   {peer / own:.2f}x"
            else:
                [own], against = best_milliseconds([job]), ""
            print(f"{clip.stem:<24}{own:5.0f} ms {peak:5.0f} MB{against}", flush=True)


if __name__ == "__main__":
    main()
