"""Generated videos whose frames tell their own numbers."""

import subprocess

import numpy as np

RATE, WIDTH, HEIGHT, FRAMES = 25, 64, 48, 60


def ffmpeg(words, *more):
    subprocess.run(["ffmpeg", "-v", "error", "-y", *words.split(), *more], check=True)


def write_numbered(path, frames=FRAMES, codec="libx264 -g 12 -bf 2 -crf 8"):
    """The top half of frame N is grey at a level of 4 N. The rest is a pattern, over a tone."""
    levels = ":".join(f"{c}=if(lt(Y\\,H/2)\\,4*N\\,{c}(X\\,Y))" for c in "rgb")
    video = f"testsrc2=s={WIDTH}x{HEIGHT}:r={RATE}:d={frames / RATE},format=gbrp,geq={levels}"
    sound = f"sine=440:r=8000:d={frames / RATE}"
    sources = f"-f lavfi -i {video} -f lavfi -i {sound}"
    ffmpeg(f"{sources} -pix_fmt yuv420p -c:v {codec} -c:a flac -strict -2", path)
    return path


def numbers(frames):
    """Which frames these are, in NCHW at levels of 0 to 255."""
    pixels = np.from_dlpack(frames.to("cpu"))
    return np.rint(pixels[..., 1, :8, :].mean((-2, -1)) / 4).astype(int).tolist()
