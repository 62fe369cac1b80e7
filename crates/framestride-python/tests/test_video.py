import io
import random

import framestride as fs
import numpy as np
import pytest
from clips import FRAMES, HEIGHT, RATE, WIDTH, ffmpeg, numbers
from framestride import Crop, Selection, samplers
from numpy.testing import assert_allclose, assert_array_equal


def test_metadata(clip):
    decoder, file = fs.VideoDecoder(clip), fs.probe(clip)
    metadata, picture = decoder.metadata, decoder.get_picture_metadata()
    assert (len(decoder), metadata.width, metadata.height) == (FRAMES, WIDTH, HEIGHT)
    assert (metadata.average_fps, metadata.duration_seconds) == pytest.approx((RATE, FRAMES / RATE))
    assert (metadata.codec, picture.pixel_format, picture.hdr) == ("h264", "yuv420p", None)
    assert [(s.kind, s.codec) for s in file.streams] == [("video", "h264"), ("audio", "flac")]


def test_frames_by_index(clip, device):
    decoder = fs.VideoDecoder(clip, device=device)
    assert (decoder[7].shape, decoder[7].dtype) == ((3, HEIGHT, WIDTH), "uint8")
    assert decoder[7].device == device
    for key in [7, -1, np.int64(3), slice(0, 90, 9), slice(None, None, -25), slice(-2, None)]:
        assert numbers(decoder[key]) == np.arange(FRAMES)[key].tolist()
    assert numbers(decoder[-(10**30) : 10**30 : np.int64(30)]) == [0, 30]
    assert decoder[5:5].shape == (0, 3, HEIGHT, WIDTH)
    batch = decoder.get_frames_at(np.array([5, 1, 5, -2]))
    assert numbers(batch.data) == batch.indices.tolist() == [5, 1, 5, FRAMES - 2]
    assert_allclose(batch.pts_seconds, batch.indices / RATE)
    assert_allclose(batch.duration_seconds, 1 / RATE)
    assert [numbers(frame.data) for frame in batch[1:3]] == [1, 5]


def test_frames_by_time(clip):
    decoder = fs.VideoDecoder(clip)
    frame = decoder.get_frame_played_at(0.5)
    assert (numbers(frame.data), frame.index, frame.pts_seconds) == (12, 12, pytest.approx(0.48))
    assert numbers(decoder.get_frames_played_at([29 / RATE, 0]).data) == [29, 0]
    assert numbers(decoder.get_frames_played_in_range(1, 1.1).data) == [25, 26, 27]
    assert numbers(decoder.get_all_frames(fps=1).data) == [0, 25, 50]
    assert numbers(decoder.get_frames(Selection.uniform(3)).data) == [0, 30, 59]
    assert decoder.get_indices(Selection.key_frames())[0] == 0


def test_every_kind_of_source(clip):
    data = clip.read_bytes()
    with clip.open("rb") as file:
        for source in [str(clip), data, bytearray(data), memoryview(data), io.BytesIO(data), file]:
            assert [numbers(frame) for frame in fs.VideoDecoder(source)] == list(range(FRAMES))


def test_a_file_objects_own_exception_is_raised(clip):
    class Failing(io.BytesIO):
        def read(self, size):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fs.VideoDecoder(Failing(clip.read_bytes()))


def test_options_shape_the_frames(clip):
    def frame(**options):
        return fs.VideoDecoder(clip, **options)[3].numpy()

    plain = frame()
    assert_array_equal(frame(dimension_order="NHWC", color="bgr"), plain[::-1].transpose(1, 2, 0))
    assert_array_equal(frame(horizontal_flip=True), plain[..., ::-1])
    assert_array_equal(frame(vertical_flip=True), plain[:, ::-1])
    assert_array_equal(frame(crop=Crop.at(20, 4, 10, 30)), plain[:, 20:30, 4:34])
    assert_array_equal(
        frame(size=24, crop=Crop.center(20, 8)), frame(size=(24, 32))[:, 2:22, 12:20]
    )
    assert frame(region=Crop.random(10, 20, seed=1), size=20, color="gray").shape == (1, 20, 40)
    assert frame(size=(64, 64), letterbox=(1, 2, 3))[:, 0, 0].tolist() == [1, 2, 3]
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    assert_allclose(
        frame(normalize="imagenet"), (frame(dtype="float32") - mean) / deviation, atol=1e-5
    )
    assert_allclose(frame(normalize=([0] * 3, [1 / 255] * 3)), plain, atol=0.51)
    planes = fs.VideoDecoder(clip).get_planes(Selection.indices([3]))
    assert [plane.shape for plane in planes.data] == [(1, 48, 64), (1, 24, 32), (1, 24, 32)]
    assert planes.indices.tolist() == [3]


def test_high_dynamic_range_is_mapped_unless_that_is_turned_off(tmp_path):
    path, grey = tmp_path / "pq.mkv", "nullsrc=s=16x16:d=0.04,format=yuv420p10le,geq=397:512:512"
    ffmpeg(f"-f lavfi -i {grey},setparams=color_trc=smpte2084 -color_trc smpte2084 -c:v ffv1", path)
    mapped = fs.VideoDecoder(path, dtype="float32")[0].numpy()
    signal = fs.VideoDecoder(path, dtype="float32", tone_map=False)[0].numpy()
    # This level is 26 cd/m², to the whole unit, and white is 203 (ITU-R BT.2408).
    assert_allclose(203 * mapped**2.4, 26, atol=0.5)
    assert_allclose(signal, (397 - 64) / 876, atol=1e-6)


def test_proportions_that_only_a_picture_tells_are_read_from_a_file_object(tmp_path):
    ffmpeg("-f lavfi -i testsrc2=s=64x48:d=0.2,setsar=0 -c:v rawvideo", tmp_path / "a.nut")
    with (tmp_path / "a.nut").open("rb") as file:
        assert fs.VideoDecoder(file, size=24)[0].shape == (3, 24, 32)


@pytest.mark.parametrize(
    ("key", "leading"),
    [
        (np.s_[1, 2], np.s_[1, 2]),
        (np.s_[:, 0], np.s_[:, 0]),
        (np.s_[::-1, 1:3], np.s_[::-1, 1:3]),
        (np.s_[-1, :, 0, 4:9], np.s_[-1]),
        (np.s_[..., 0], np.s_[:]),
        (np.s_[..., 1, :, :, :], np.s_[:, 1]),
        (np.s_[2, ..., ::2], np.s_[2]),
        (np.s_[None, :, None, 1], np.s_[None, :, None, 1]),
        (np.s_[0, 1, :, None], np.s_[0, 1]),
        ((), ()),
    ],
)
def test_labels_follow_an_index_on_any_axes(clip, key, leading):
    decoder = fs.VideoDecoder(clip)
    clips = samplers.clips_at_regular_indices(decoder, num_clips=3, num_frames_per_clip=4)
    part = clips[key]
    assert_array_equal(part.data, clips.data.numpy()[key], strict=True)
    for name in ["indices", "pts_seconds", "duration_seconds"]:
        assert_array_equal(getattr(part, name), getattr(clips, name)[leading], strict=True)


def test_a_frame_unpacks_and_no_device_is_the_cpu(clip):
    data, pts_seconds, _ = fs.VideoDecoder(clip, device=None).get_frame_at(0)
    assert (data.device, pts_seconds) == ("cpu", 0)


def test_each_row_of_a_batch_has_its_own_random_clips(clip):
    def clips(seed):
        return Selection.clips_at_random_indices(num_clips=4, seed=seed)

    rows = [row.indices.ravel().tolist() for row in fs.load_batch([clip] * 2, clips(7)).rows]
    assert rows == [fs.VideoDecoder(clip).get_indices(clips(seed)) for seed in (7, 8)]
    assert rows[0] != rows[1]


def test_samplers(clip):
    decoder = fs.VideoDecoder(clip)
    clips = samplers.clips_at_regular_indices(
        decoder, num_clips=2, num_frames_per_clip=3, num_indices_between_frames=2
    )
    assert numbers(clips.data) == clips.indices.tolist() == [[0, 2, 4], [55, 57, 59]]
    clips = samplers.clips_at_regular_timestamps(
        decoder, seconds_between_clip_starts=1, num_frames_per_clip=2, seconds_between_frames=0.2
    )
    assert numbers(clips.data) == [[0, 5], [25, 30], [50, 55]]
    late = {"num_frames_per_clip": 3, "sampling_range_start": 58, "sampling_range_end": 59}
    clips = samplers.clips_at_random_indices(decoder, **late, policy="wrap")
    assert numbers(clips.data) == [[58, 59, 58]]
    drawn = []
    for seed in [1, 1, 2]:
        random.seed(seed)
        drawn.append(numbers(samplers.clips_at_random_timestamps(decoder, num_clips=4).data))
    assert drawn[0] == drawn[1] != drawn[2]


def test_streams_come_in_batches(clip):
    batches = fs.VideoDecoder(clip).stream(Selection.slice(step=9), batch_size=3)
    assert [numbers(batch.data) for batch in batches] == [[0, 9, 18], [27, 36, 45], [54]]


def test_a_saved_index_fits_only_its_file(clip, tmp_path):
    fs.VideoDecoder(clip).save_index(tmp_path / "index")
    assert numbers(fs.VideoDecoder(clip, index=tmp_path / "index")[9]) == 9
    with pytest.raises(ValueError, match="index"):
        fs.VideoDecoder(clip.read_bytes() + bytes(8), index=tmp_path / "index")


def test_sound(clip):
    decoder = fs.AudioDecoder(clip)
    sound = decoder.get_samples_played_in_range(1.0, 1.5)
    assert (sound.pts_seconds, sound.duration_seconds, sound.sample_rate) == (1, 0.5, 8000)
    tone = np.sin(2 * np.pi * 440 * np.arange(8000, 12000) / 8000) / 8
    assert_allclose(sound.data, tone[None], atol=1e-3)
    mixed = fs.AudioDecoder(clip, sample_rate=16000, num_channels=2).get_all_samples()
    assert mixed.data.shape == (2, 16000 * FRAMES // RATE)


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (FileNotFoundError, "absent.mp4", lambda _: fs.VideoDecoder("absent.mp4")),
        (IsADirectoryError, "clips", lambda clip: fs.VideoDecoder(clip.parent)),
        (ValueError, "not a readable video", lambda _: fs.VideoDecoder(b"junk")),
        (TypeError, "not int", lambda _: fs.VideoDecoder(3)),
        (TypeError, "'rb'", lambda _: fs.VideoDecoder(io.StringIO("text"))),
        (IndexError, "60 frames", lambda clip: fs.VideoDecoder(clip)[60]),
        (IndexError, "frame -61", lambda clip: fs.VideoDecoder(clip)[-61]),
        (ValueError, "step", lambda clip: fs.VideoDecoder(clip)[::0]),
        (IndexError, "time 9", lambda clip: fs.VideoDecoder(clip).get_frame_played_at(9)),
        (ValueError, "stream", lambda clip: fs.VideoDecoder(clip, stream_index=1)),
        (ValueError, "NHWC", lambda clip: fs.VideoDecoder(clip, dimension_order="HWC")),
        (ValueError, "no pixels", lambda clip: fs.VideoDecoder(clip, size=(0, 5))),
        (ValueError, "crop", lambda clip: fs.VideoDecoder(clip, crop=Crop.center(99, 1))),
        (TypeError, "sise", lambda clip: fs.VideoDecoder(clip, sise=5)),
        (TypeError, "list of sources", lambda clip: fs.load_batch(clip, Selection.uniform(1))),
    ],
)
def test_a_mistake_raises_the_usual_exception(clip, error, words, call):
    with pytest.raises(error, match=words):
        call(clip)
