"""Generated videos whose frames encode their own indices."""

import subprocess

import framestride as fs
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
    """The indices that these frames encode. The frames are in NCHW, at levels of 0 to 255."""
    pixels = np.from_dlpack(frames.to("cpu"))
    return np.rint(pixels[..., 1, :8, :].mean((-2, -1)) / 4).astype(int).tolist()


def results_of_each_reader(clip, **options):
    """A tensor from each way to read frames, images or sound."""
    video, two = fs.VideoDecoder(clip, **options), fs.Selection.uniform(2)
    image = fs.save_image(None, fs.VideoDecoder(clip)[5], format="png")
    batch, images = fs.load_batch([clip], two, **options), fs.load_images([image], **options)
    listed = fs.load_batch_list([clip], two, **options)
    return [
        video[3],
        video[1:9:4],
        video[[4, 2]],
        next(iter(video)),
        next(video.stream(two)).data,
        video.get_frame_played_at(1).data,
        video.get_frames(two)[[1, 0]][0].data,
        video.get_planes(two).data[1],
        fs.samplers.clips_at_regular_indices(video, num_clips=2).data,
        *(each.data for each in [batch, batch.rows[0], images, images.rows[0], listed.rows[0]]),
        listed.data[0],
        fs.load_image_list([image], **options).data[0],
        fs.AudioDecoder(clip, **options).get_all_samples().data,
    ]
