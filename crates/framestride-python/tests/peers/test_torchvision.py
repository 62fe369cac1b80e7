"""The random resized crop, beside torchvision's."""

import framestride as fs
import numpy as np
import pytest
import torch
from clips import ffmpeg
from scipy.stats import ks_2samp
from torchvision.transforms import InterpolationMode, RandomResizedCrop
from torchvision.transforms.v2 import functional

SEED = 11


def write_rgb(path, height, width, red, green, blue):
    """Two lossless frames, with these formulas for their channels."""
    source = f"color=s={width}x{height}:d=0.08,format=gbrp,geq=r={red}:g={green}:b={blue}"
    ffmpeg(f"-f lavfi -i {source} -c:v ffv1 -pix_fmt bgr0", path)
    return fs.VideoDecoder(path)


def clips(count, frames=1):
    return fs.Selection.clips_at_regular_indices(num_clips=count, num_frames_per_clip=frames)


def boxes(folder, shape, count, **ranges):
    """The top, left, height and width of each clip's box, from pixels that encode positions."""
    decoder = write_rgb(folder / "places.mkv", *shape, "Y", "X", "0")
    size = fs.RandomResizedCrop(shape, **ranges, seed=SEED)
    pixels = decoder.get_frames(clips(count), size=size, interpolation="nearest").data.numpy()
    first, last = (pixels[:, 0, :2, at, at].astype(int) for at in (0, -1))
    return np.concatenate([first, last - first + 1], axis=1)


@pytest.mark.parametrize(
    ("shape", "scale", "ratio"),
    [
        ((36, 64), (0.08, 1.0), (3 / 4, 4 / 3)),
        # In these the fallback is common.
        ((64, 36), (0.7, 1.0), (3 / 4, 4 / 3)),
        ((12, 100), (0.08, 1.0), (1 / 2, 3 / 2)),
        ((48, 50), (0.97, 1.2), (3 / 4, 4 / 3)),
    ],
)
def test_boxes_have_torchvisions_distribution(tmp_path, shape, scale, ratio):
    count = 10_000
    torch.manual_seed(0)
    picture = torch.empty(3, *shape)
    theirs = np.array([RandomResizedCrop.get_params(picture, scale, ratio) for _ in range(count)])
    ours = boxes(tmp_path, shape, count, scale=scale, ratio=ratio)

    def measures(top, left, height, width):
        return top, left, height, width, height * width, width / height, 2 * left + width - top

    for own, peer in zip(measures(*ours.T), measures(*theirs.T), strict=True):
        assert ks_2samp(own, peer, method="asymp").pvalue > 1e-4


@pytest.mark.parametrize("mode", ["nearest-exact", "bilinear", "bicubic"])
def test_pixels_are_those_of_a_crop_then_a_resize(tmp_path, device, mode):
    # The levels keep bicubic's overshoot within range, since it is clipped here and not there.
    waves = (f"128+70*sin({rate}*X*Y+X+N)" for rate in (0.1, 0.37, 0.9))
    full = torch.from_dlpack(write_rgb(tmp_path / "waves.mkv", 90, 120, *waves)[:]) / 255
    # With sides that are powers of 2, both libraries place the pixels' centres without rounding.
    decoder = fs.VideoDecoder(tmp_path / "waves.mkv", device=device, dtype="float32")
    frames = decoder.get_frames(
        clips(12, frames=2),
        size=fs.RandomResizedCrop((64, 32), seed=SEED),
        interpolation=mode.removesuffix("-exact"),
        horizontal_flip=fs.RandomFlip(1),
    )
    for clip, box in zip(frames, boxes(tmp_path, (90, 120), 12).tolist(), strict=True):
        expected = functional.resized_crop(full, *box, [64, 32], InterpolationMode(mode)).flip(-1)
        torch.testing.assert_close(torch.from_dlpack(clip.data.to("cpu")), expected)


class Draws(torch.utils.data.Dataset):
    def __init__(self, decoder):
        self.decoder = decoder

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return self.decoder[0].numpy().tobytes()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_dataloader_draws_anew_in_each_worker_and_epoch_by_torchs_seed(clip, method):
    draws = Draws(fs.VideoDecoder(clip, size=fs.RandomResizedCrop(32, scale=(0.1, 0.5))))
    loader = torch.utils.data.DataLoader(draws, None, num_workers=2, multiprocessing_context=method)
    torch.manual_seed(0)
    epochs = [list(loader) for _ in range(2)]
    assert len({*epochs[0], *epochs[1]}) == 16
    torch.manual_seed(0)
    assert list(loader) == epochs[0]
