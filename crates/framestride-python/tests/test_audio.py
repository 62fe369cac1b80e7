import pickle

import framestride as fs
import numpy as np
import pytest
from clips import ffmpeg


def test_a_cut_file_has_no_end_unless_that_is_allowed(tmp_path):
    path = tmp_path / "cut.mp3"
    ffmpeg("-f lavfi -i anoisesrc=d=4:seed=1", path)
    whole = fs.AudioDecoder(path)
    expected = whole.get_all_samples().data.numpy()
    assert not whole.metadata.is_truncated
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    strict = fs.AudioDecoder(path)
    assert strict.metadata.is_truncated
    start = strict.get_samples_played_in_range(0, 1).data.numpy()
    assert np.array_equal(start, expected[:, :48000])
    with pytest.raises(ValueError, match="cut short"):
        strict.get_all_samples()

    lenient = pickle.loads(pickle.dumps(fs.AudioDecoder(path, allow_truncated=True)))
    there = lenient.get_all_samples().data.numpy()
    assert 90_000 < there.shape[1] < 96_000
    assert np.array_equal(there, expected[:, : there.shape[1]])


def test_sound_before_the_first_frame_has_negative_times(clip, tmp_path):
    path = tmp_path / "early.mkv"
    inputs = ["-i", clip, "-itsoffset", "0.5", "-i", clip]
    ffmpeg("", *inputs, "-map", "0:a", "-map", "1:v", "-c", "copy", path)
    audio = fs.AudioDecoder(path)
    expected = fs.AudioDecoder(clip).get_all_samples().data.numpy()
    assert audio.metadata.first_sample_seconds == -0.5
    assert np.array_equal(audio.get_all_samples().data.numpy(), expected[:, 4000:])
    assert np.array_equal(audio.get_samples_played_in_range(-0.5).data.numpy(), expected)
    with pytest.raises(IndexError, match="out of range"):
        audio.get_samples_played_in_range(-0.6)
