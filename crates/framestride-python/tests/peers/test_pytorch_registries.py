"""Our tensors in PyTorch's data loading, and in torchvision's transforms."""

import subprocess
import sys

import framestride as fs
import numpy as np
import pytest
import torch
from clips import FRAMES, numbers, results_of_each_reader
from torch.utils.data import DataLoader, default_collate
from torchvision.transforms import v2

TRANSFORM = v2.Compose([v2.Resize((12, 16)), v2.ToDtype(torch.float32, scale=True)])


@pytest.mark.parametrize("device", ["cpu", "vulkan"], indirect=True)
def test_every_reader_gives_pytorchs_tensors(clip, device):
    results = results_of_each_reader(clip, device=device, tensor_type=torch.Tensor)
    for theirs, ours in zip(results, results_of_each_reader(clip, device=device), strict=True):
        assert type(theirs) is torch.Tensor and theirs.equal(torch.from_dlpack(ours.cpu()))


def test_a_transform_is_applied(clip):
    frames = fs.VideoDecoder(clip).get_frames_at([9, 3])
    expected = TRANSFORM(torch.from_dlpack(frames.data))
    assert TRANSFORM(frames.data).equal(expected)
    assert TRANSFORM({"video": frames.data, "label": 1})["video"].equal(expected)
    transformed = TRANSFORM(frames)
    assert transformed.data.equal(expected) and transformed.indices.tolist() == [9, 3]
    assert TRANSFORM(fs.VideoDecoder(clip).get_frame_at(3)).data.equal(expected[1])


def test_a_transform_of_several_tensors_is_refused(clip):
    for load in fs.load_batch, fs.load_batch_list:
        with pytest.raises(TypeError, match=r"\.data"):
            TRANSFORM(load([clip], fs.Selection.uniform(2)))


def test_frames_and_sound_are_collated(clip):
    video, audio = fs.VideoDecoder(clip), fs.AudioDecoder(clip)
    samples = [
        {
            "frame": video.get_frame_at(at),
            "clip": video.get_frames_at([at, at + 1]),
            "sound": audio.get_samples_played_in_range(at / 25, at / 25 + 0.5),
        }
        for at in (25, 5)
    ]
    batch = default_collate(samples)
    for name, expected in [("frame", [25, 5]), ("clip", [[25, 26], [5, 6]])]:
        assert type(batch[name].data) is torch.Tensor
        assert numbers(batch[name].data) == batch[name].indices.tolist() == expected
    assert batch["sound"].data.shape == (2, 1, 4000)
    assert batch["sound"].pts_seconds.tolist() == [1, 0.2]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_decoder_is_a_dataset(clip, method):
    loader = DataLoader(fs.VideoDecoder(clip), 8, num_workers=1, multiprocessing_context=method)
    assert numbers(torch.cat(list(loader))) == list(range(FRAMES))


@pytest.mark.parametrize("first", ["import torch", "import importlib.util"])
def test_the_order_of_the_imports_does_not_matter(first):
    program = f"""{first}
import framestride as fs, importlib.util
early = fs.zeros((3, 4, 4))
importlib.util.find_spec("torch")
import torch
print(*torch.utils.data.default_collate([early]).shape)
"""
    assert subprocess.check_output([sys.executable, "-Werror", "-c", program]) == b"1 3 4 4\n"


def test_the_labels_of_frames_never_part_from_their_data(clip):
    frames = fs.VideoDecoder(clip, tensor_type=torch.Tensor).get_frames_at([1, 2, 3])
    with pytest.raises(ValueError, match="do not fit"):
        v2.UniformTemporalSubsample(2)(frames)
    chosen = frames[np.array([1, 0, 1], "uint8")]
    assert chosen.indices.tolist() == [2, 1, 2] and chosen.data.equal(frames.data[[1, 0, 1]])


def test_frames_that_hold_an_array_are_transformed_too(clip):
    frames = fs.VideoDecoder(clip, tensor_type=np.ndarray).get_frames_at([1, 2])
    assert TRANSFORM(frames).data.shape == (2, 3, 12, 16)
