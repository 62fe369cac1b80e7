"""The same calls on `framestride.torchcodec` and on TorchCodec itself give the same results."""

import dataclasses
import inspect
import io
import json
import pickle
import subprocess
import sys

import framestride.torchcodec as ours
import numpy as np
import pytest
import torch
import torchcodec as theirs
from clips import FRAMES, ffmpeg, numbers, write_numbered
from PIL import Image
from test_images import encoded, photo
from torchvision.transforms import v2

# FFmpeg's fast conversion of colour, which TorchCodec uses, is off by up to this many levels.
COLOUR = 3


def assert_same(actual, expected, tolerance=0):
    """Compares tensors, plain values, and lists and dataclasses of them."""
    if dataclasses.is_dataclass(expected):
        assert type(actual).__name__ == type(expected).__name__
        assert list(vars(actual)) == list(vars(expected))
        for name, value in vars(expected).items():
            assert_same(getattr(actual, name), value, tolerance if name == "data" else 1e-9)
    elif isinstance(expected, list):
        for own, other in zip(actual, expected, strict=True):
            assert_same(own, other, tolerance)
    elif isinstance(expected, torch.Tensor):
        assert actual.dtype == expected.dtype
        torch.testing.assert_close(actual.double(), expected.double(), atol=tolerance, rtol=0)
    else:
        assert actual == (pytest.approx(expected) if isinstance(expected, float) else expected)


def compare(call, tolerance=0):
    results = []
    for package in (ours, theirs):
        torch.manual_seed(0)
        results.append(call(package))
    assert_same(*results, tolerance)
    return results[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    plain = write_numbered(folder / "plain.mp4")
    ffmpeg(f"-i {plain} -c copy -output_ts_offset 1.6", folder / "late.mkv")
    ffmpeg(f"-i {plain} -c:v copy -c:a mp2 -ar 32000", folder / "broadcast.ts")
    turned = bytearray(plain.read_bytes())
    matrix = turned.index(b"tkhd") + 44
    turned[matrix : matrix + 20] = np.array([0, 65536, 0, -65536, 0], ">i4").tobytes()
    (folder / "turned.mp4").write_bytes(turned)
    hdr = "-pix_fmt yuv420p10le -colorspace bt2020nc -color_primaries bt2020 -color_trc smpte2084"
    ffmpeg(f"-f lavfi -i color=0x806040:s=64x48:d=0.2 {hdr}", folder / "hdr.mp4")
    for name, layout in [("stereo.wav", "stereo"), ("surround.flac", "5.1"), ("mono.mp3", "mono")]:
        tones = "0.2*sin(2000*t)|0.1*sin(3000*t)" if layout != "mono" else "0.2*sin(2000*t)"
        ffmpeg(f"-f lavfi -i aevalsrc={tones}:c={layout}:s=16000:d=2", folder / name)
    return folder


VIDEOS = ["plain.mp4", "late.mkv", "broadcast.ts", "turned.mp4"]


def test_every_public_name_and_keyword_is_there():
    for part in ("decoders", "encoders", "samplers", "transforms"):
        for name, item in vars(getattr(theirs, part)).items():
            if name.startswith("_"):
                continue
            own = getattr(getattr(ours, part), name)
            if name in getattr(ours, part).__all__ and name not in INTERNAL_CONSTRUCTORS:
                assert keywords(own) == keywords(item), name


INTERNAL_CONSTRUCTORS = {"AudioStream", "CpuFallbackStatus", "DecoderTransform", "VideoStream"}


def keywords(item):
    return [
        (each.name, each.kind, each.default) for each in inspect.signature(item).parameters.values()
    ]


def test_the_packet_interface_says_that_it_is_left_out(clip):
    with pytest.raises(NotImplementedError, match="packet interface"):
        ours.decoders.Demuxer(clip)


@pytest.mark.parametrize("name", [*VIDEOS, "hdr.mp4"])
def test_metadata(folder, name):
    compare(lambda package: package.decoders.VideoDecoder(folder / name).metadata)
    compare(lambda package: package.decoders.get_container_metadata(folder / name))


# TorchCodec fails to seek in the transport stream.
@pytest.mark.parametrize("name", [name for name in VIDEOS if name != "broadcast.ts"])
@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_frames_and_their_times(folder, name, order):
    def read(package):
        decoder = package.decoders.VideoDecoder(folder / name, dimension_order=order)
        begin, end = decoder.metadata.begin_stream_seconds, decoder.metadata.end_stream_seconds
        results = [
            decoder[np.int64(3)],
            decoder[-9:100:4],
            decoder[5:5],
            decoder.get_frame_at(-1),
            decoder.get_frames_at(torch.tensor([30, 2, 30])),
            decoder.get_frames_played_at([end - 1e-8, begin, begin + 0.5]),
            decoder.get_frame_played_at(begin + 0.2 - 1e-7),
            decoder.get_frames_played_in_range(begin + 0.2 - 1e-7, begin + 0.4 + 1e-7),
            decoder.get_frames_played_in_range(
                fifth := decoder.get_frame_at(5).pts_seconds, fifth + 1e-10
            ),
            decoder.get_frames_played_in_range(fifth, decoder.get_frame_at(9).pts_seconds),
            decoder.get_frames_played_in_range(begin + 0.1, begin + 0.5),
            decoder.get_frames_played_in_range(begin + 0.01, begin + 1.26, fps=7),
            decoder.get_frames_played_in_range(begin + 0.1, begin + 0.1),
        ]
        return [*results, decoder[:2].stride()]

    compare(read, COLOUR)


@pytest.mark.parametrize("name", VIDEOS)
def test_sampling_at_the_rate_of_the_video_gives_each_frame_once(folder, name):
    decoder = ours.decoders.VideoDecoder(folder / name)
    pixels = decoder.get_all_frames(fps=decoder.metadata.average_fps).data
    assert torch.equal(pixels, decoder[:])


def test_seek_mode_and_frame_mappings_leave_frames_exact(folder):
    mappings = json.dumps({"frames": [{"pts": 0, "duration": 1, "key_frame": 1}]})
    for keywords in ({"seek_mode": "approximate"}, {"custom_frame_mappings": mappings}):
        decoder = ours.decoders.VideoDecoder(folder / "broadcast.ts", **keywords)
        assert numbers(torch.stack(list(decoder))) == list(range(FRAMES))


@pytest.mark.parametrize("dtype", [torch.uint8, "auto"])
def test_high_dynamic_range_is_not_tone_mapped(folder, dtype):
    tolerance = COLOUR / 255 if dtype == "auto" else COLOUR
    compare(
        lambda of: of.decoders.VideoDecoder(folder / "hdr.mp4", output_dtype=dtype)[0], tolerance
    )


@pytest.mark.parametrize(
    "steps",
    [
        [("CenterCrop", 21, 31)],
        [("RandomCrop", 40, 50), ("CenterCrop", 31, 21), ("RandomCrop", 9, 9)],
        [("RandomCrop", 20, 50), ("Resize", 30, 40), ("RandomCrop", 16, 16)],
        [("Resize", 12, 16), ("Resize", 48, 60), ("CenterCrop", 40, 40)],
    ],
)
def test_transforms_are_those_of_torchvision(tmp_path, steps):
    # Nothing is clipped in grey, so it makes no difference whether planes or RGB are resized.
    ffmpeg(
        "-f lavfi -i testsrc2=s=64x48:d=0.2,hue=s=0,lutyuv=y=64+val/2", path := tmp_path / "a.mp4"
    )
    results = []
    for package in (ours.transforms, v2):
        torch.manual_seed(0)
        transforms = [getattr(package, name)(size) for name, *size in steps]
        results.append(ours.decoders.VideoDecoder(path, transforms=transforms)[:3])
    torch.manual_seed(0)
    expected = v2.Compose(transforms)(ours.decoders.VideoDecoder(path)[:3])
    assert_same(results, [expected] * 2, 2 if "Resize" in str(steps) else 0)


@pytest.mark.parametrize("policy", ["repeat_last", "wrap"])
@pytest.mark.parametrize(
    ("sampler", "keywords"),
    [
        ("random_indices", {"num_clips": 5, "num_indices_between_frames": 3}),
        ("random_indices", {"num_clips": 5, "sampling_range_start": -4, "sampling_range_end": -1}),
        ("regular_indices", {"num_clips": 7, "sampling_range_end": 1000}),
        (
            "random_timestamps",
            {"num_clips": 5, "sampling_range_start": 3.8, "sampling_range_end": 9},
        ),
        (
            "regular_timestamps",
            {"seconds_between_clip_starts": 0.713, "seconds_between_frames": 0.11},
        ),
    ],
)
def test_samplers_take_the_same_clips_for_the_same_seed(folder, sampler, keywords, policy):
    def sample(package):
        decoder = package.decoders.VideoDecoder(folder / "late.mkv")
        clips = getattr(package.samplers, f"clips_at_{sampler}")
        return clips(decoder, num_frames_per_clip=4, policy=policy, **keywords)

    compare(sample, COLOUR)


@pytest.mark.parametrize("name", ["stereo.wav", "surround.flac", "mono.mp3", "late.mkv"])
@pytest.mark.parametrize("channels", [None, 1, 2])
def test_sound_its_clock_and_its_mix(folder, name, channels):
    def read(package):
        decoder = package.decoders.AudioDecoder(folder / name, num_channels=channels)
        part = decoder.get_samples_played_in_range(0, 1.7)
        empty = decoder.get_samples_played_in_range(0, 0)
        return [decoder.metadata, part, empty.data, decoder.get_all_samples()]

    # TorchCodec mixes 16-bit samples in 16 bits.
    compare(read, 2**-14)


def test_ranges_of_resampled_sound_meet(folder):
    decoder = ours.decoders.AudioDecoder(folder / "mono.mp3", sample_rate=11025)
    parts = [decoder.get_samples_played_in_range(at / 3, (at + 1) / 3).data for at in range(7)]
    assert_same(torch.cat(parts, 1), decoder.get_all_samples().data)


@pytest.mark.parametrize(
    "call",
    [
        lambda of, path: of.VideoDecoder(path.with_name("absent.mp4")),
        lambda of, path: of.VideoDecoder(b"not a video" * 100),
        lambda of, path: of.VideoDecoder(7),
        lambda of, path: of.VideoDecoder(path, stream_index=1),
        lambda of, path: of.VideoDecoder(path, stream_index=-1),
        lambda of, path: of.VideoDecoder(path.with_name("stereo.wav")),
        lambda of, path: of.VideoDecoder(path, output_dtype=torch.int32),
        lambda of, path: of.VideoDecoder(path, custom_frame_mappings="{}"),
        lambda of, path: of.VideoDecoder(path, transforms=[v2.Resize(8)]),
        lambda of, path: of.VideoDecoder(path, transforms=[v2.CenterCrop(99)]),
        lambda of, path: of.VideoDecoder(path, transforms=[v2.RandomCrop(99)]),
        lambda of, path: of.VideoDecoder(path)[FRAMES],
        lambda of, path: of.VideoDecoder(path)[1.0],
        lambda of, path: of.VideoDecoder(path).get_frames_at([0.5]),
        lambda of, path: of.VideoDecoder(path).get_frame_played_at(1),
        lambda of, path: of.VideoDecoder(path).get_frames_played_at([9]),
        lambda of, path: of.VideoDecoder(path).get_frames_played_in_range(2, 9),
        lambda of, path: of.VideoDecoder(path).get_all_frames(fps=0),
        lambda of, path: of.AudioDecoder(path, stream_index=9),
        lambda of, path: of.AudioDecoder(path).get_samples_played_in_range(9),
        lambda of, path: of.AudioDecoder(path).get_samples_played_in_range(0, 1),
        lambda of, path: of.AudioDecoder(path).get_samples_played_in_range(3, 2),
        lambda of, path: of.WavDecoder(path),
        lambda of, path: of.decode_image(path),
        lambda of, path: of.decode_image(path.with_name("absent.png")),
        lambda of, path: of.decode_jpeg(encoded(photo(), "PNG")),
        lambda of, path: of.decode_png(encoded(photo(), "PNG")[:999]),
    ],
)
def test_errors_have_the_same_type(folder, call):
    def failure(package):
        with pytest.raises((IndexError, OSError, RuntimeError, TypeError, ValueError)) as raised:
            call(package.decoders, folder / "late.mkv")
        return raised.type

    compare(failure)


def test_a_file_that_was_cut_short_is_read_with_a_warning(folder):
    with pytest.warns(RuntimeWarning, match="cut short"):
        decoder = ours.decoders.VideoDecoder(
            (data := (folder / "late.mkv").read_bytes())[: len(data) // 2]
        )
    assert 0 < len(decoder) < FRAMES
    assert numbers(decoder[:]) == list(range(len(decoder)))


def test_decoders_of_tensors_are_pickled_with_what_was_added_to_them(clip):
    source = torch.frombuffer(bytearray(clip.read_bytes()), dtype=torch.uint8)
    video, audio = ours.decoders.VideoDecoder(source), ours.decoders.AudioDecoder(source)
    source.zero_()
    video.metadata.path, audio.label = "a", "b"
    video, again = pickle.loads(pickle.dumps((video, audio)))
    assert (numbers(video[7]), video.metadata.path, again.label) == (7, "a", "b")
    assert_same(again.get_all_samples(), audio.get_all_samples())


def animation(kind, mode, **options):
    first, *rest = (photo(40, 30).rotate(180 * at).convert(mode) for at in range(3))
    return encoded(first, kind, save_all=True, append_images=rest, **options)


def turned(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(photo().convert("RGB"), kind, exif=exif)


IMAGES = {
    "jpeg": lambda: turned("JPEG"),
    "cmyk": lambda: encoded(photo().convert("CMYK"), "JPEG"),
    "grey with alpha": lambda: encoded(photo().convert("LA"), "PNG"),
    "16 bits": lambda: encoded(
        Image.fromarray(np.arange(60000, dtype="u2").reshape(200, -1)), "PNG"
    ),
    "png": lambda: turned("PNG"),
    "gif": lambda: encoded(photo().convert("RGB"), "GIF"),
    "animated gif": lambda: animation("GIF", "RGB", disposal=2),
    "animated webp": lambda: animation("WEBP", "RGB", lossless=True),
    "avif": lambda: encoded(photo(), "AVIF", subsampling="4:4:4"),
    "animated avif": lambda: animation("AVIF", "RGBA", subsampling="4:4:4"),
}


@pytest.mark.parametrize("name", IMAGES)
def test_images_in_each_mode(name):
    data = IMAGES[name]()
    compare(lambda package: package.decoders.get_image_metadata(data))
    # Without alpha, TorchCodec lays an AVIF over black.
    modes = ["unchanged", "GRAY_ALPHA", "RGBA"] + ([] if "avif" in name else ["GRAY", "RGB"])
    for mode in modes:
        for dtype, level in [(torch.uint8, 1), (torch.uint16, 257), ("auto", 1)]:
            keywords = {"mode": mode, "output_dtype": dtype}
            compare(lambda of, given=keywords: of.decoders.decode_image(data, **given), 2 * level)


def test_images_are_written_with_their_settings():
    image = ours.decoders.decode_png(encoded(photo(), "PNG"))
    files = [ours.encoders.PngEncoder(image).to_tensor(compression_level=at) for at in (0, 9)]
    assert len(files[0]) > image.numel() > len(files[1])
    assert_same(list(map(theirs.decoders.decode_png, files)), [image] * 2)
    compare(lambda of: of.decoders.decode_jpeg([of.encoders.JpegEncoder(image).to_tensor()]), 1)


@pytest.mark.parametrize("format", ["wav", "flac"])
def test_sound_is_mixed_and_resampled_as_it_is_written(folder, format):
    samples = ours.decoders.AudioDecoder(folder / "stereo.wav").get_all_samples().data

    def write(package):
        encoder = package.encoders.AudioEncoder(samples, sample_rate=16000)
        file = encoder.to_tensor(format, num_channels=1, sample_rate=8000)
        return theirs.decoders.AudioDecoder(file).get_all_samples()

    assert compare(write, 2**-13).data.shape == (1, 16000)


def test_an_mp3_has_the_same_bit_rate_by_default(folder):
    samples = ours.decoders.AudioDecoder(folder / "stereo.wav").get_all_samples().data

    def bit_rate(package):
        file = package.encoders.AudioEncoder(samples, sample_rate=44100).to_tensor("mp3")
        return theirs.decoders.AudioDecoder(file).metadata.bit_rate

    compare(bit_rate)


def test_several_streams_are_written_to_one_file(clip):
    frames, file = ours.decoders.VideoDecoder(clip)[:20], io.BytesIO()
    encoder, size = ours.encoders.Encoder(), {"height": 48, "frame_rate": 10}
    wide = encoder.add_video(width=64, **size, crf=10, extra_options={"movflags": "faststart"})
    sound = encoder.add_audio(sample_rate=8000, num_channels=1)
    narrow = encoder.add_video(width=32, **size, codec="vp9", crf=10, preset="fast")
    with encoder.open_file_like(file, format="mp4"):
        narrow.add_frames(frames[10:, ..., :32])
        sound.add_samples(torch.zeros(1, 16000))
        with pytest.raises(RuntimeError, match="dimensions"):
            narrow.add_frames(frames)
        for part in frames.split(7):
            wide.add_frames(part)
    data = file.getvalue()
    assert data.index(b"moov") < data.index(b"mdat")
    assert numbers(theirs.decoders.VideoDecoder(data, stream_index=0)[:]) == list(range(20))
    assert numbers(theirs.decoders.VideoDecoder(data, stream_index=2)[:]) == list(range(10, 20))
    assert theirs.decoders.AudioDecoder(data).metadata.duration_seconds == 2


def test_unknown_options_are_left_out_with_a_warning(clip):
    encoder = ours.encoders.VideoEncoder(ours.decoders.VideoDecoder(clip)[:9], frame_rate=10)
    with pytest.warns(RuntimeWarning, match="has no option") as warned:
        file = encoder.to_tensor("mp4", extra_options={"max_b_frames": 0, "g": 2, "absent": "x"})
    assert len(warned) == 2
    assert torch.equal(file, encoder.to_tensor("mp4", extra_options={"g": 2}))
    assert not torch.equal(file, encoder.to_tensor("mp4"))


def test_an_exception_while_writing_leaves_the_older_file(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(b"older")
    stream = (encoder := ours.encoders.Encoder()).add_audio(sample_rate=8000, num_channels=1)
    with pytest.raises(KeyError), encoder.open_file(path):
        stream.add_samples(torch.zeros(1, 100))
        raise KeyError
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"older"]


PROGRAM = """
import importlib.metadata, sys
from torch.utils.data import DataLoader

class Dataset:
    def __len__(self):
        return 1

    def __getitem__(self, index):
        from torchcodec.decoders import VideoDecoder
        assert "libtorchcodec" not in open("/proc/self/maps").read()
        assert importlib.metadata.metadata("torchcodec")["Summary"].startswith("framestride")
        return VideoDecoder(sys.argv[1])[index]

if __name__ == "__main__":
    import framestride.torchcodec
    framestride.torchcodec.install()
    for method in "fork", "spawn":
        [batch] = DataLoader(Dataset(), num_workers=1, multiprocessing_context=method)
        assert batch.shape == (1, 3, 48, 64)
"""


def test_install_hides_torchcodec_in_the_workers_of_a_data_loader(clip, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    subprocess.run([sys.executable, tmp_path / "program.py", clip], check=True)


@pytest.mark.parametrize("format", ["mkv", "webm"])
def test_sound_in_matroska_comes_back_whole_and_in_its_place(format):
    click = 0.9 * (torch.arange(24000) == 8000).float()
    file = ours.encoders.AudioEncoder(click, sample_rate=48000).to_tensor(format)
    sound = ours.decoders.AudioDecoder(file).get_all_samples()
    assert (sound.data.shape, sound.data.abs().argmax()) == ((1, 24000), 8000)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_rotation_of_an_image_is_the_same_when_it_is_mirrored_too(tmp_path, orientation):
    exif, path = Image.Exif(), tmp_path / "a.jpg"
    exif[274] = orientation
    Image.new("RGB", (8, 4)).save(path, exif=exif)
    mine, other = (package.decoders.get_image_metadata(path) for package in (ours, theirs))
    assert mine.rotation == other.rotation
