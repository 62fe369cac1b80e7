"""Random clips and crops, with a seed and without."""

import multiprocessing
import pickle
import random

import framestride as fs
import pytest
from framestride import Crop, Selection

# Two draws of either agree by chance less than once in 10^12 times.
UNSEEDED = [
    Selection.clips_at_random_indices(num_clips=8),
    Selection.clips_at_random_timestamps(num_clips=8),
]


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)


@pytest.mark.parametrize("selection", UNSEEDED)
def test_unseeded_clips_are_drawn_at_each_use(clip, selection):
    decoder, copy = fs.VideoDecoder(clip), pickle.loads(pickle.dumps(selection))
    uses = [decoder.get_frames(each) for each in (selection, selection, copy, copy)]
    uses += [next(decoder.stream(selection, batch_size=8)) for _ in range(2)]
    uses += [row for _ in range(2) for row in fs.load_batch([clip] * 2, selection).rows]
    assert len({use.indices.tobytes() for use in uses}) == len(uses)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_each_worker_draws_its_own_clips(clip, method):
    decoder, drawn = fs.VideoDecoder(clip), []
    for _ in range(2):
        with multiprocessing.get_context(method).Pool(1) as worker:
            drawn.append(worker.apply(decoder.get_indices, [UNSEEDED[0]]))
    assert drawn[0] != drawn[1]


@pytest.mark.parametrize("option", ["region", "crop"])
def test_an_unseeded_crop_is_drawn_at_each_use_and_shared_by_its_frames(clip, option):
    options, twice = {option: Crop.random(40, 30)}, Selection.indices([5, 5])
    decoder = fs.VideoDecoder(clip, **options)
    copy = pickle.loads(pickle.dumps(decoder))
    for uses in [
        [decoder.get_frames(twice) for _ in range(8)],
        [copy.get_frames(twice) for _ in range(8)],
        [list(decoder.stream(twice)) for _ in range(8)],
        fs.load_batch([clip] * 8, twice, **options).rows,
    ]:
        pixels = [{frame.data.numpy().tobytes() for frame in use} for use in uses]
        assert all(len(use) == 1 for use in pixels)
        assert len(set.union(*pixels)) > 4


def test_a_seed_gives_the_same_clips_and_crop_at_each_use(clip):
    selection = Selection.clips_at_random_indices(num_clips=4, seed=7)
    decoder = fs.VideoDecoder(clip, crop=Crop.random(40, 30, seed=7))
    uses = [decoder.get_frames(each) for each in (selection, pickle.loads(pickle.dumps(selection)))]
    assert uses[0].indices.tolist() == uses[1].indices.tolist()
    assert uses[0].data.numpy().tobytes() == uses[1].data.numpy().tobytes()
