"""What is written is read back by the `ffmpeg` program."""

import gc
import io
import json
import os
import subprocess
import threading

import framestride as fs
import numpy as np
import pytest
from clips import FRAMES, RATE, ffmpeg, numbers

COLOUR = np.array([200, 60, 40], np.uint8)


def output_of(program, words, path, *more):
    command = [program, "-v", "error", *words.split(), path, *more]
    done = subprocess.run(command, capture_output=True, check=True)
    assert not done.stderr
    return done.stdout


def streams(path):
    return json.loads(output_of("ffprobe", "-show_streams -of json", path))["streams"]


def packets(path):
    return json.loads(output_of("ffprobe", "-show_packets -of json", path))["packets"]


def played(path, pixel_format="rgb24"):
    options = "-fps_mode passthrough -vf scale=flags=accurate_rnd+full_chroma_int -f rawvideo"
    data = output_of("ffmpeg", "-i", path, *options.split(), "-pix_fmt", pixel_format, "-")
    video = streams(path)[0]
    pixels = np.frombuffer(data, np.uint8 if pixel_format == "rgb24" else "<u2")
    return pixels.reshape(-1, video["height"], video["width"], 3).transpose(0, 3, 1, 2).astype(int)


def heard(path):
    samples = np.frombuffer(output_of("ffmpeg", "-i", path, "-f", "f32le", "-"), "<f4")
    return samples.reshape(-1, streams(path)[-1]["channels"]).T


def ramp(count=20, height=64, width=96):
    frames = np.empty((count, 3, height, width), np.uint8)
    frames[:, :, height // 2 :] = COLOUR[:, None, None]
    frames[:, :, : height // 2] = (np.arange(count, dtype=np.uint8) * 10)[:, None, None, None]
    return frames


def noise(count=4, height=48, width=64):
    return np.random.default_rng(0).integers(0, 256, (count, 3, height, width), np.uint8)


def sweep(count, rate=48000, channels=2):
    times = np.arange(count) / rate
    pitches = 300 + 200 * np.arange(channels)[:, None]
    return (0.4 * np.sin(2 * np.pi * pitches * times * (1 + times / 4))).astype(np.float32)


def written(path, frames, fps=25, **options):
    with fs.VideoWriter(path, fps, **options) as writer:
        writer.write(frames)
    return path


def assert_shows(path, frames):
    shown = played(path)
    assert shown.shape == frames.shape
    assert np.abs(shown - frames)[:, :, [12, 52], 48].max() <= 4


@pytest.mark.parametrize(
    ("name", "options", "codec", "pixel_format"),
    [
        ("a.mp4", {}, "h264", "yuv420p"),
        ("a.MOV", {}, "h264", "yuv420p"),
        ("a.mkv", {"bit_rate": 500_000}, "h264", "yuv420p"),
        ("a.webm", {}, "vp9", "yuv420p"),
        ("a.avi", {}, "mpeg4", "yuv420p"),
        ("a.avi", {"codec": "mjpeg"}, "mjpeg", "yuvj420p"),
        ("a.mp4", {"codec": "vp9", "pixel_format": "yuv444p"}, "vp9", "yuv444p"),
        ("a.webm", {"bit_depth": 10}, "vp9", "yuv420p10le"),
        ("a.mov", {"codec": "prores_ks"}, "prores", "yuv422p10le"),
    ],
)
def test_a_player_shows_what_was_given(tmp_path, name, options, codec, pixel_format):
    path = written(tmp_path / name, ramp(), 30000 / 1001, **options)
    (stream,) = streams(path)
    assert (stream["codec_name"], stream["pix_fmt"]) == (codec, pixel_format)
    assert stream["avg_frame_rate"] == "30000/1001"
    assert stream.get("color_space") == "bt709" or name.endswith("avi")
    assert_shows(path, ramp())
    ours = fs.VideoDecoder(path).get_all_frames().data.numpy().astype(int)
    assert np.abs(ours - ramp())[:, :, [12, 52], 48].max() <= 4


def test_frames_come_from_any_device_layout_and_dtype(tmp_path, device):
    frames = ramp()
    floats = frames.astype(np.float32) / 255
    parts = [
        frames[:5],
        frames[5],
        frames[6:10].transpose(0, 2, 3, 1).copy(),
        frames[:0],
        floats[10:13],
        floats[13:16].astype(np.float16),
        frames[16:].astype(np.uint16) * 257,
    ]
    with fs.VideoWriter(tmp_path / "a.mkv", 25, lossless=True) as writer:
        for part in parts:
            writer.write(fs.from_dlpack(part).to(device))
    np.testing.assert_array_equal(played(tmp_path / "a.mkv"), frames)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.webm", "a.mov", "a.avi"])
def test_lossless_keeps_every_pixel_and_an_odd_size(tmp_path, name):
    frames = noise(height=47, width=65)
    path = written(tmp_path / name, frames, lossless=True)
    np.testing.assert_array_equal(played(path), frames)
    np.testing.assert_array_equal(fs.VideoDecoder(path)[:].numpy(), frames)


@pytest.mark.parametrize("quality", [None, 100])
def test_noise_that_grows_when_it_is_coded_is_written(tmp_path, quality):
    frames = noise(3, 256, 256) // 128 * 255
    path = written(tmp_path / "a.mp4", frames, quality=quality)
    luma = np.array([0.2126, 0.7152, 0.0722])[:, None, None]
    ours = fs.VideoDecoder(path, color="gray")[:].numpy()[:, 0]
    assert np.corrcoef(ours.flat, (frames * luma).sum(1).flat)[0, 1] > 0.98


def test_times_that_matroska_cannot_tell_apart_are_refused(tmp_path):
    with (
        pytest.raises(ValueError, match=r"by at least 0\.001"),
        fs.VideoWriter(tmp_path / "a.mkv", 25) as writer,
    ):
        writer.write(ramp(2), [0, 0.0001])


def test_ten_bits_keep_more_than_eight(tmp_path):
    levels = np.arange(1024, dtype=np.float32).reshape(1, 1, 16, 64) / 1023
    path = written(tmp_path / "a.mkv", levels, lossless=True, bit_depth=10)
    assert np.abs(played(path, "rgb48le") / 65535 - levels).max() < 0.6 / 1023


def test_an_odd_size_is_kept_or_refused(tmp_path):
    assert_shows(written(tmp_path / "a.webm", ramp(3, 63, 95)), ramp(3, 63, 95))
    with pytest.raises(ValueError, match="odd size 95x63"):
        written(tmp_path / "a.mp4", ramp(3, 63, 95))
    assert os.listdir(tmp_path) == ["a.webm"]


@pytest.mark.parametrize("name", ["a.mp4", "a.webm"])
def test_quality_and_key_interval_take_effect(tmp_path, name):
    # Grey, since the loss of subsampled colour is the same at any quality.
    frames = noise(1, 12, 16)[:, :1].repeat(4, 2).repeat(4, 3).repeat(12, 0)
    errors = []
    for quality in [20, 90]:
        path = written(tmp_path / name, frames, quality=quality, key_interval=5)
        errors.append(np.abs(played(path) - frames).mean())
        assert [at for at, of in enumerate(packets(path)) if "K" in of["flags"]] == [0, 5, 10]
    assert errors[1] < 0.7 * errors[0]


@pytest.mark.parametrize("name", ["a.mp4", "a.webm", "a.mkv"])
def test_frames_keep_their_own_times(tmp_path, name):
    times = np.cumsum([0, 0.04, 0.5, 0.013, 0.04, 2, 0.1, 0.04])
    with fs.VideoWriter(tmp_path / name, 25) as writer:
        writer.write(ramp()[:8], times)
        writer.write(ramp()[8:10])
        with pytest.raises(ValueError, match="times must rise"):
            writer.write(ramp()[:1], [1.0])
        writer.end_at(5)
    shown = sorted(float(packet["pts_time"]) for packet in packets(tmp_path / name))
    np.testing.assert_allclose(shown, [*times, times[-1] + 0.04, times[-1] + 0.08], atol=1e-6)
    assert (
        float(output_of("ffprobe", "-show_entries format=duration -of csv=p=0", tmp_path / name))
        == 5
    )


@pytest.mark.parametrize("name", ["a.mp4", "a.webm", "a.mkv", "a.avi"])
@pytest.mark.parametrize("is_sound_first", [False, True])
def test_sound_is_in_step_and_beside_its_frames_however_it_is_given(tmp_path, name, is_sound_first):
    path, sound = tmp_path / name, sweep(4 * 48000)
    with fs.VideoWriter(path, 5, sample_rate=48000, num_channels=2) as writer:
        calls = [(writer.write, ramp()), (writer.write_audio, sound)]
        for write, data in calls[::-1] if is_sound_first else calls:
            write(data)
    assert_shows(path, ramp())
    ours = fs.AudioDecoder(path).get_all_samples().data.numpy()
    assert ours.shape == sound.shape
    assert np.abs(ours - sound).mean() < 0.02
    assert np.abs(heard(path)[:, : 4 * 48000] - sound).mean() < 0.02
    in_file = sorted(packets(path), key=lambda packet: int(packet["pos"]))
    times = [float(packet["pts_time"]) for packet in in_file if "pts_time" in packet]
    assert (np.maximum.accumulate(times) - times).max() < 1.5


def test_frames_that_wait_on_disk_for_their_sound_are_whole(tmp_path):
    frames = noise(14, 480, 640)
    options = {"sample_rate": 48000, "num_channels": 2, "lossless": True}
    with fs.VideoWriter(tmp_path / "a.mkv", 25, **options) as writer:
        writer.write(frames)
        writer.write_audio(sweep(30_000))
    assert (tmp_path / "a.mkv").stat().st_size > 12e6
    np.testing.assert_array_equal(played(tmp_path / "a.mkv"), frames)
    assert os.listdir(tmp_path) == ["a.mkv"]


class Trickle:
    """Takes a few bytes at a time, and cannot seek."""

    data = b""

    def write(self, data):
        self.data += data[:999]
        return min(len(data), 999)


def test_bytes_file_objects_and_pipes_get_the_same_file(tmp_path):
    expected = written(tmp_path / "a.mp4", ramp()).read_bytes()
    with fs.VideoWriter(None, 25, format="mp4") as writer:
        writer.write(ramp())
    assert writer.getvalue() == expected
    assert written(io.BytesIO(), ramp(), format=".MP4").getvalue() == expected
    assert written(Trickle(), ramp(), format="mp4").data == expected
    with open(tmp_path / "b.mp4", "wb") as file:
        written(file, ramp())
    assert (tmp_path / "b.mp4").read_bytes() == expected
    os.mkfifo(tmp_path / "pipe")
    piped = []
    reader = threading.Thread(target=lambda: piped.append((tmp_path / "pipe").read_bytes()))
    reader.start()
    written(tmp_path / "pipe", ramp(), format="mp4")
    reader.join()
    assert piped == [expected]


def test_an_unfinished_writer_leaves_the_older_file(tmp_path):
    path, file = tmp_path / "a.mp4", io.BytesIO()
    path.write_bytes(b"older")
    for destination in [path, file]:
        with pytest.raises(KeyError), fs.VideoWriter(destination, 25, format="mp4") as writer:
            writer.write(ramp())
            raise KeyError
    with pytest.warns(RuntimeWarning, match="never closed"):
        fs.VideoWriter(path, 25).write(ramp())
        gc.collect()
    with pytest.raises(ValueError, match="no frames"):
        fs.VideoWriter(path, 25).close()
    assert (os.listdir(tmp_path), path.read_bytes(), file.getvalue()) == (["a.mp4"], b"older", b"")
    with pytest.raises(ValueError, match="closed"):
        writer.write(ramp())


@pytest.mark.parametrize(
    ("frames", "reason"),
    [
        (ramp(1, 66), "96x64, and these are 96x66"),
        (ramp(1).astype(np.float32) + 99, "floats are from 0 to 1"),
        (np.full((3, 64, 96), np.nan, np.float32), "reach NaN"),
        (ramp(1).astype(np.int64), "not int64"),
        (np.zeros((4, 64, 96), np.uint8), "channels"),
        (np.zeros((3, 64, 3), np.uint8), "say which"),
    ],
)
def test_wrong_frames_are_refused_and_the_writer_goes_on(tmp_path, frames, reason):
    with fs.VideoWriter(tmp_path / "a.mp4", 25) as writer:
        writer.write(ramp()[:3])
        with pytest.raises(ValueError, match=reason):
            writer.write(frames)
        writer.write(ramp()[3:])
    assert_shows(tmp_path / "a.mp4", ramp())


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("a.gif", {}, "one of mp4, "),
        ("a.mp4", {"codec": "h266"}, "no encoder for h266; it has .*ffv1"),
        ("a.webm", {"codec": "h264"}, "cannot hold h264"),
        ("a.mp4", {"encoder_options": {"presett": "slow"}}, 'no option "presett"'),
        ("a.webm", {"encoder_options": {"crf": "high"}}, 'does not take "high"'),
        ("a.mp4", {"pixel_format": "rgba"}, "it takes .*yuv420p"),
        ("a.mp4", {"quality": 101}, "from 0 to 100"),
        ("a.mp4", {"quality": 50, "lossless": True}, "only one of"),
        ("a.mp4", {"fps": 0}, "not 0"),
        ("a.mp4", {"sample_rate": 8000}, "both"),
        ("a.mp4", {"nvenc": True}, "NVENC takes frames on a CUDA device|no encoder for h264_nvenc"),
    ],
)
def test_wrong_settings_are_named(tmp_path, name, options, reason):
    with pytest.raises(ValueError, match=reason):
        written(tmp_path / name, ramp(), **options)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("count", [1, 1000, 46 * 1152 + 9, 50_003])
@pytest.mark.parametrize(
    ("name", "error"),
    [("a.wav", 2e-5), ("a.flac", 2e-7), ("a.mp3", 0.02), ("a.m4a", 0.02), ("a.opus", 0.02)],
)
def test_sound_keeps_its_length_and_its_place(tmp_path, name, error, count):
    sound = sweep(count)
    fs.save_audio(tmp_path / name, sound, 48000)
    ours = fs.AudioDecoder(tmp_path / name).get_all_samples().data.numpy()
    assert ours.shape == sound.shape
    assert np.abs(ours - sound).mean() < error
    if count > 2048:
        assert np.abs(heard(tmp_path / name)[:, :count] - sound).mean() < error


@pytest.mark.parametrize("name", ["a.opus", "a.m4a", "a.flac"])
@pytest.mark.parametrize("channels", [3, 4, 5, 7])
def test_each_channel_stays_in_its_place(tmp_path, name, channels):
    sound = sweep(9000, channels=channels)
    fs.save_audio(tmp_path / name, sound, 48000)
    assert np.abs(heard(tmp_path / name)[:, :9000] - sound).mean(1).max() < 0.03


def test_opus_in_matroska_is_in_step_at_a_low_rate(tmp_path):
    fs.save_audio(tmp_path / "a.mkv", sweep(8000, 8000), 8000)
    resampled = fs.AudioDecoder(tmp_path / "a.mkv").get_all_samples().data.numpy()
    assert np.abs(resampled - sweep(48000)).mean() < 0.02


def test_sound_in_other_shapes_rates_and_pieces(tmp_path, device):
    whole = (sweep(9000, channels=1)[0] * 32767).astype(np.int16)
    with fs.AudioWriter(tmp_path / "a.wav", sample_rate=8000, num_channels=1) as writer:
        for piece in np.split(whole, [0, 1, 5000]):
            writer.write(fs.from_dlpack(piece).to(device))
    np.testing.assert_array_equal(heard(tmp_path / "a.wav")[0] * 32768, whole)
    data = fs.save_audio(None, sweep(44100, 44100, 3), 44100, format="opus")
    resampled = fs.AudioDecoder(data).get_all_samples().data.numpy()
    assert np.abs(resampled - sweep(48000, channels=3)).mean() < 0.02


@pytest.mark.parametrize(
    ("samples", "reason"),
    [
        (sweep(999).T, r"\[channels, samples\]"),
        (sweep(0), "no samples"),
        (sweep(9) + np.inf, "a sample is inf"),
        (sweep(9).astype(np.int32), "not i32"),
    ],
)
def test_wrong_sound_is_refused(tmp_path, samples, reason):
    with pytest.raises(ValueError, match=reason):
        fs.save_audio(tmp_path / "a.flac", samples, 8000)
    assert not os.listdir(tmp_path)


def test_a_span_of_time_is_saved_with_its_sound(clip, tmp_path):
    video, path = fs.VideoDecoder(clip), tmp_path / "cut.mkv"
    sound = fs.AudioDecoder(clip).get_samples_played_in_range(0.4, 1.6).data.numpy()
    for fps, frames in [(None, range(10, 40)), (5, range(10, 40, 5))]:
        video.save(path, fs.Selection.during(0.4, 1.6, fps), quality=90, audio_codec="flac")
        cut = fs.VideoDecoder(path)
        assert (numbers(cut[:]), cut.metadata.average_fps) == (list(frames), fps or RATE)
        np.testing.assert_allclose(heard(path), sound, atol=1e-6)
    clips = fs.Selection.clips_at_regular_indices(num_clips=2, num_frames_per_clip=2)
    video.save(path, clips, quality=90)
    assert (numbers(fs.VideoDecoder(path)[:]), len(streams(path))) == ([0, 1, 58, 59], 1)
    assert len(fs.VideoDecoder(video.save(None, format="webm", audio=False))) == FRAMES
    with pytest.raises(ValueError, match="would replace it"):
        cut.save(path)
    fs.AudioDecoder(clip).save(tmp_path / "cut.flac", 0.4, 1.6)
    np.testing.assert_allclose(heard(tmp_path / "cut.flac"), sound, atol=1e-6)


def test_a_saved_video_keeps_its_displayed_proportions(tmp_path):
    ffmpeg("-f lavfi -i testsrc2=s=72x48:d=0.2,setsar=32/27", tmp_path / "wide.mp4")
    for size, width, aspect in [(None, 72, "32:27"), (54, 96, "1:1")]:
        fs.VideoDecoder(tmp_path / "wide.mp4", size=size).save(tmp_path / "a.mp4")
        (stream,) = streams(tmp_path / "a.mp4")
        assert (stream["width"], stream["sample_aspect_ratio"]) == (width, aspect)


@pytest.mark.parametrize("matrix", ["bt470bg", "bt2020nc"])
def test_a_matrix_and_a_range_that_are_asked_for_are_used_and_stated(tmp_path, matrix):
    options = {"colorspace": matrix, "color_range": "pc"}
    written(tmp_path / "a.webm", ramp(), encoder_options=options)
    [stream] = streams(tmp_path / "a.webm")
    assert (stream["color_space"], stream["color_range"]) == (matrix, "pc")
    assert_shows(tmp_path / "a.webm", ramp())


@pytest.mark.parametrize("extension", ["mkv", "avi", "wav", "m4a"])
@pytest.mark.parametrize("codec", ["aac", "ac3", "mp3", "libvorbis", "flac"])
def test_sound_is_in_its_place_with_any_codec_or_is_refused(tmp_path, extension, codec):
    path, click = tmp_path / f"a.{extension}", (np.arange(16000) == 8000).astype("float32")
    try:
        fs.save_audio(path, 0.9 * click, 32000, codec=codec)
    except ValueError as error:
        if codec in ("ac3", "libvorbis") and "this FFmpeg has no encoder" in str(error):
            pytest.skip(f"this FFmpeg, like the wheel's, has no encoder for {codec}")
        assert "container" in str(error) and not path.exists()
        assert (extension, codec) not in [("m4a", "aac"), ("mkv", "flac")]
        return
    sound = fs.AudioDecoder(path).get_all_samples()
    assert sound.pts_seconds + abs(sound.data).argmax().item() / 32000 == pytest.approx(
        0.25, abs=1e-3
    )
