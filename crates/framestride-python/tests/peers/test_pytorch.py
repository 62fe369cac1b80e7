import subprocess
import sys
from pathlib import Path

import framestride as fs
import pytest
import torch
from clips import FRAMES, numbers, write_numbered
from programs import load
from torchcodec.decoders import VideoDecoder


@pytest.mark.parametrize("dtype", [torch.bool, torch.bfloat16, torch.float32, torch.complex32])
def test_tensors_are_shared_both_ways(dtype):
    theirs = torch.arange(24.0).reshape(2, 3, 4).to(dtype).permute(2, 0, 1)[1:]
    ours = fs.from_dlpack(theirs)
    back = torch.from_dlpack(ours)
    assert (back.data_ptr(), back.stride(), back.dtype) == (theirs.data_ptr(), ours.strides, dtype)
    assert fs.zeros(1, dtype, torch.device("cpu")).dtype == ours.dtype


def test_a_transform_of_their_tensor():
    signal = torch.randn(3, 50, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(torch.from_dlpack(fs.fft.rfft(signal)), torch.fft.rfft(signal))


@pytest.mark.parametrize(
    "use",
    [
        fs.from_dlpack,
        fs.fft.fft,
        fs.fft.fftshift,
        lambda view: fs.concat([view, view]),
        lambda view: fs.from_dlpack(view.clone()) + view,
        lambda view: fs.neg(view.clone(), out=view),
    ],
)
def test_lazily_negated_and_conjugated_views_are_refused(use):
    conjugated = torch.tensor([1 + 2j, 3 + 4j]).conj()
    for view, remedy in [(conjugated, "resolve_conj"), (conjugated.imag, "resolve_neg")]:
        with pytest.raises(BufferError, match=remedy):
            use(view)
        resolved = getattr(view, remedy)()
        assert fs.from_dlpack(resolved).tolist() == view.tolist()


@pytest.mark.parametrize("shape", [(2, 3), (2, 1), (0, 3)])
def test_a_flipped_view_is_copied_for_pytorch(shape):
    values = torch.arange(float(shape[0] * shape[1])).reshape(shape)
    flipped = fs.from_dlpack(values).flip(1)
    for convert in [torch.from_dlpack, torch.as_tensor]:
        torch.testing.assert_close(convert(flipped), values.flip(1))


def test_a_flipped_view_is_refused_if_pytorch_may_not_copy():
    with pytest.raises(BufferError, match="contiguous"):
        torch.from_dlpack(fs.zeros(3).flip(0), copy=False)


def test_frames_and_times_are_torchcodecs(clip):
    ours, theirs = fs.VideoDecoder(clip), VideoDecoder(clip)
    for method, arguments in [
        ("get_frames_at", ([5, 1, 5, -1],)),
        ("get_frames_in_range", (3, 40, 7)),
        ("get_frames_played_at", ([0.5, 2.0],)),
        ("get_frames_played_in_range", (0.3, 0.6)),
    ]:
        own, peer = (getattr(decoder, method)(*arguments) for decoder in (ours, theirs))
        assert numbers(own.data) == numbers(peer.data)
        assert own.pts_seconds == pytest.approx(peer.pts_seconds.numpy())


class Frames(torch.utils.data.Dataset):
    def __init__(self, decoder):
        self.decoder = decoder

    def __len__(self):
        return len(self.decoder)

    def __getitem__(self, index):
        return torch.from_dlpack(self.decoder[index])


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_dataloaders_workers(clip, method):
    frames = Frames(fs.VideoDecoder(clip))
    assert numbers(frames[30]) == 30
    loader = torch.utils.data.DataLoader(frames, 8, num_workers=2, multiprocessing_context=method)
    assert numbers(torch.cat(list(loader))) == list(range(FRAMES))


def test_the_example_trains(tmp_path):
    for name, frames in [("short", 10), ("long", 60)]:
        (tmp_path / name).mkdir()
        write_numbered(tmp_path / name / "clip.mp4", frames)
    example = Path(__file__).parents[2] / "examples/train.py"
    output = subprocess.check_output([sys.executable, example, tmp_path, "--epochs=20"], text=True)
    losses = [float(line.split()[-1]) for line in output.splitlines()]
    assert len(losses) == 20 and losses[-1] < losses[0]


def test_a_model_takes_and_gives_pytorchs_tensors():
    images = torch.randn(4, 3, 6, 8).to(memory_format=torch.channels_last)
    doubled, *_ = load("pictures", tensor_type=torch.Tensor)(images)
    assert torch.equal(doubled, images * 2)
