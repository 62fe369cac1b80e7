"""Times random ranges of sound and a whole decode, alternating with TorchCodec.

Each side opens the file anew each time. The files are ten minutes of stereo noise at 44.1 kHz.
"""

import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import framestride as fs
import numpy as np
import torch
from timing import best_milliseconds
from torchcodec.decoders import AudioDecoder

SECONDS = 600
RANGES = 20
ENCODERS = {"m4a": "-c:a aac -aac_coder fast", "mp3": "-compression_level 9", "flac": ""}
# The decoders' own noise and the resamplers' edges differ. A shift of one sample gives over 0.1.
MAX_RELATIVE_POWER = 0.02

Decoder = Callable[..., Any]


def random_ranges(decoder: Decoder, path: Path) -> torch.Tensor:
    audio, starts = decoder(path), np.random.default_rng(0).integers(0, SECONDS - 2, RANGES)
    # TorchCodec keeps the file's own clock, on which an MP3 starts after its encoder's delay.
    times = starts + (getattr(audio.metadata, "begin_stream_seconds_from_header", None) or 0.0)
    ranges = [audio.get_samples_played_in_range(time, time + 2) for time in times.tolist()]
    return torch.from_dlpack(ranges[-1].data)


def for_speech(decoder: Decoder, path: Path) -> torch.Tensor:
    audio = decoder(path, sample_rate=16_000, num_channels=1)
    return torch.from_dlpack(audio.get_all_samples().data)


def relative_difference(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    """Compares the first second at equal loudness, since TorchCodec scales its downmix."""
    ours, theirs = (sound[:, :16_000] / sound[:, :16_000].std() for sound in (ours, theirs))
    return float((ours - theirs).square().mean())


def main() -> None:
    jobs = {f"{RANGES} random ranges of 2 s": random_ranges, "all, as 16 kHz mono": for_speech}
    with tempfile.TemporaryDirectory() as folder:
        for extension, options in ENCODERS.items():
            path = Path(folder, f"sound.{extension}")
            noise = f"-f lavfi -i anoisesrc=d={SECONDS}:c=pink:r=44100:seed=1 -ac 2 {options}"
            subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *noise.split(), path], check=True)
            for name, job in jobs.items():
                sides = [partial(job, side, path) for side in (fs.AudioDecoder, AudioDecoder)]
                if not relative_difference(sides[0](), sides[1]()) < MAX_RELATIVE_POWER:
                    raise SystemExit(f"{extension}, {name}: the sound differs from TorchCodec's")
                own, peer = best_milliseconds(sides, rounds=3)
                label = f"{extension}: {name}"
                print(f"{label:<32}{own:7.1f} ms   TorchCodec {peer:7.1f} ms   {peer / own:.2f}x")


if __name__ == "__main__":
    main()
