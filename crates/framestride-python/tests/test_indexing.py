import itertools
import random

import framestride as fs
import numpy as np
import pytest
from clips import numbers
from numpy.testing import assert_array_equal
from test_tensors import COUNTING, host, on

MASK = np.arange(12).reshape(3, 4) % 5 < 2
PARTS = [1, None, ..., slice(None, None, -2), [1, -2], [[0], [1]], [], [True, False, True], MASK]


def keys():
    return itertools.chain.from_iterable(itertools.product(PARTS, repeat=n) for n in (1, 2, 3))


def test_lists_and_masks_choose_what_numpys_do():
    tensor, chosen = fs.from_dlpack(COUNTING), 0
    for key in keys():
        try:
            expected = COUNTING[key]
        except IndexError:
            with pytest.raises(IndexError):
                tensor[key]
        else:
            assert_array_equal(tensor[key].numpy(), expected, str(key), strict=True)
            chosen += 1
    assert chosen > 300


def test_assignment_changes_what_numpys_does():
    for key in keys():
        expected, actual = COUNTING.copy(), COUNTING.copy(order="F")
        try:
            values = -np.array(COUNTING[key]) - 1
        except IndexError:
            continue
        expected[key] = values
        fs.from_dlpack(actual)[key] = np.array(values)
        assert_array_equal(actual, expected, str(key))


def test_any_order_and_any_repeats_on_every_device(device):
    draw, values = random.Random(0), np.arange(12, dtype="int32").reshape(2, 6)
    for _ in range(30):
        listed = draw.choices(range(-6, 6), k=draw.randrange(9))
        tensor, expected = on(device, values), values.copy()
        assert_array_equal(host(tensor[:, on(device, listed, "int32")]), values[:, listed])
        new = np.arange(len(listed), dtype="int32") + 20
        tensor[:, listed], expected[:, listed] = on(device, new), new
        assert_array_equal(host(tensor), expected)


def test_a_tensor_is_a_mask_and_may_be_assigned_to_itself(device):
    tensor = on(device, [1, 5, 2, 7], "uint8")
    assert tensor[tensor > 2].tolist() == [5, 7]
    tensor[tensor > 2] = 0
    tensor[[2, 0, 1]] = tensor[:3]
    assert tensor.tolist() == [0, 2, 1, 0]


@pytest.mark.parametrize(
    ("error", "key"),
    [
        (IndexError, [3]),
        (IndexError, [-4]),
        (IndexError, np.array([2**64 - 1], "uint64")),
        (IndexError, [True]),
        (TypeError, [0.0]),
        (TypeError, ["0"]),
        (TypeError, ([0], True)),
    ],
)
def test_a_wrong_list_is_refused(error, key):
    with pytest.raises(error):
        fs.zeros((3, 3))[key]


def test_a_decoder_takes_a_list(clip):
    video = fs.VideoDecoder(clip)
    for key in [[7, -1, 7], np.array([7, 59, 7]), fs.from_dlpack(np.array([7, 59, 7]))]:
        assert numbers(video[key]) == [7, 59, 7]
    for key in [(0, 1), [True, False], np.ones(60, bool), "0", 0.0]:
        with pytest.raises(TypeError, match="a list of integers"):
            video[key]


def test_the_times_of_a_batch_follow_a_list(clip):
    selection = fs.Selection.clips_at_regular_indices(num_clips=3, num_frames_per_clip=4)
    clips = fs.VideoDecoder(clip).get_frames(selection)
    for key in [[2, 0], (slice(None), [3, 1]), ([0, 1], [2, 3]), (1, [0]), clips.indices > 29]:
        assert numbers(clips[key].data) == clips[key].indices.tolist()
        assert_array_equal(clips[key].pts_seconds, clips.pts_seconds[key])
    with pytest.raises(TypeError, match=r"\.data"):
        clips[0, :, [2, 1, 0]]


@pytest.mark.parametrize(
    "statement",
    [
        "x[:, 0] = x[:, 2]",
        "x[1:] = x[:-1]",
        "x[...] = x[::-1, ::-1]",
        "x /= x[0]",
        "x[1:] += x[:-1]",
        "x[0, :2] = [1, 2.5]",
        "x[[0, 2], 1] = (7, 8)",
        "x[0] = x[None, 1:2]",
    ],
)
def test_assignments_that_overlap_or_take_lists_are_numpys(device, statement):
    expected = 2 ** np.arange(12, dtype="float32").reshape(3, 4)
    tensor = on(device, expected.copy())
    for x in (expected, tensor):
        exec(statement, {"x": x})
    assert_array_equal(host(tensor), expected)


def test_a_list_whose_numbers_do_not_fit_is_not_assigned():
    pixels = fs.zeros(2, "uint8")
    for kind, values in [(OverflowError, [1, 300]), (TypeError, [1, 0.5])]:
        with pytest.raises(kind, match="uint8"):
            pixels[:] = values
    assert pixels.tolist() == [0, 0]


def test_a_mask_is_not_taken_for_the_numbers_of_frames(clip):
    for mask in ([False, True], np.array([False, True])):
        with pytest.raises(TypeError, match="not a mask"):
            fs.VideoDecoder(clip).get_frames_at(mask)
        with pytest.raises(TypeError, match="not a mask"):
            fs.Selection.indices(mask)
