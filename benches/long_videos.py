"""Shows how indexing and streaming grow with a video's length, from one minute to an hour."""

import argparse
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from processes import Worker, peak_megabytes
from timing import best_milliseconds

MINUTES = (1, 10, 60)
MAX_STREAMED_MINUTES = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("worker", type=Path, help="the example timed_jobs")
    parser.add_argument("clip", help="the clip that is looped to make the long videos")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Worker(arguments.worker) as worker:
        for kind in ("mp4", "mkv", "ts"):
            for minutes in MINUTES:
                video = Path(folder, f"long.{kind}")
                repeat = f"-nostdin -v error -y -stream_loop -1 -t {60 * minutes} -i".split()
                subprocess.check_call(["ffmpeg", *repeat, arguments.clip, "-c", "copy", video])
                [indexing] = best_milliseconds([partial(worker.do, "frames", [], [video])])
                line = f"{kind:<4}{minutes:3} min: indexed in {indexing:7.1f} ms"
                if minutes <= MAX_STREAMED_MINUTES:
                    options = f"--all --size 64x64 --device cpu -o {folder}/all.npy".split()
                    peak = peak_megabytes([arguments.program, "frames", str(video), *options])
                    line += f", streamed in {peak:.1f} MB"
                print(line, flush=True)


if __name__ == "__main__":
    main()
