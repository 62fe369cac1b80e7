"""Times opening, random access, a whole decode and a batch, alternating with TorchCodec.

Both sides run in a process that has started already, open the file anew each time, and give their
results in memory. TorchCodec seeks approximately, which spares it a scan, and has the fastest of
its settings for threads.
"""

import argparse
import tempfile
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from processes import Worker
from timing import best_milliseconds
from torchcodec.decoders import VideoDecoder
from torchcodec_peer import CORES, MAX_MEAN_DIFFERENCE, normalised

RANDOM_FRAMES = 10
BATCH_FILES = 64
BATCH_FRAMES = 8
SIDE = 224
# TorchCodec's colour conversion may be this many levels of 255 from the exact formula.
MAX_MEAN_LEVELS = 3

Setting = Callable[[], torch.Tensor]


def decoder(clip: Path, threads: int) -> VideoDecoder:
    return VideoDecoder(clip, seek_mode="approximate", num_ffmpeg_threads=threads)


def frames_at(clip: Path, threads: int, indices: Sequence[int]) -> torch.Tensor:
    return decoder(clip, threads).get_frames_at(list(indices)).data


def frames_in_parallel(clip: Path, indices: Sequence[int]) -> torch.Tensor:
    parts = [part.tolist() for part in np.array_split(indices, min(CORES, len(indices)))]
    with ThreadPoolExecutor(CORES) as pool:
        return torch.cat(list(pool.map(partial(frames_at, clip, 1), parts)))


def last_frame_by_iteration(clip: Path) -> torch.Tensor:
    return deque(decoder(clip, 0), maxlen=1)[0][None]


def batch(clips: Sequence[Path]) -> torch.Tensor:
    def row(clip: Path) -> torch.Tensor:
        video = decoder(clip, 1)
        indices = np.linspace(0, len(video) - 1, BATCH_FRAMES).round().astype(int).tolist()
        return normalised(video.get_frames_at(indices).data, SIDE)

    with ThreadPoolExecutor(CORES) as pool:
        return torch.stack(list(pool.map(row, clips)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worker", type=Path, help="the example timed_jobs")
    parser.add_argument("clip", type=Path)
    parser.add_argument("short_clip", type=Path)
    arguments = parser.parse_args()
    clip, short_clips = arguments.clip, [arguments.short_clip] * BATCH_FILES
    random = np.random.default_rng(0).choice(len(decoder(clip, 1)), RANDOM_FRAMES, replace=False)
    indices = sorted(random.tolist())

    def chosen(indices: list[int]) -> list[Setting]:
        alone = [partial(frames_at, clip, threads, indices) for threads in (0, 1)]
        return [*alone, partial(frames_in_parallel, clip, indices)]

    jobs: list[tuple[str, str, list[int], list[Path], list[Setting]]] = [
        ("Open, and the first frame", "frames", [0], [clip], chosen([0])),
        (f"{RANDOM_FRAMES} random frames", "frames", indices, [clip], chosen(indices)),
        ("Every frame in turn", "walk", [], [clip], [partial(last_frame_by_iteration, clip)]),
        (
            f"A batch of {BATCH_FILES} files",
            "batch",
            [BATCH_FRAMES, SIDE],
            short_clips,
            [partial(batch, short_clips)],
        ),
    ]
    with tempfile.TemporaryDirectory() as folder, Worker(arguments.worker) as worker:
        for name, job, numbers, clips, settings in jobs:
            own, *theirs = best_milliseconds([partial(worker.do, job, numbers, clips), *settings])
            worker.do(job, numbers, clips, output := f"{folder}/result.npy")
            difference = (settings[0]().float() - torch.from_numpy(np.load(output))).abs()
            most = MAX_MEAN_DIFFERENCE if job == "batch" else MAX_MEAN_LEVELS
            if not difference.mean((-3, -2, -1)).max() < most:
                raise SystemExit(f"{name}: a frame differs from TorchCodec's")
            peer = min(theirs)
            print(f"{name:<28}{own:7.1f} ms   TorchCodec {peer:7.1f} ms   {peer / own:.2f}x")


if __name__ == "__main__":
    main()
