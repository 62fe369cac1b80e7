"""Images are what Pillow shows, and Pillow reads what is saved."""

import io
import pickle
import struct
import zlib

import framestride as fs
import numpy as np
import pytest
from clips import ffmpeg
from PIL import Image, ImageOps


def photo(width=97, height=65):
    coarse = np.random.default_rng(0).integers(0, 256, (6, 8, 4), np.uint8)
    bands = Image.fromarray(coarse).split()
    return Image.merge("RGBA", [band.resize((width, height), Image.BICUBIC) for band in bands])


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def shown(data, mode="RGB"):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    return np.atleast_3d(np.asarray(image.convert(mode))).astype(int)


def loaded(data, **options):
    return fs.load_images([data], dimension_order="NHWC", **options).data.to("cpu").numpy()[0]


KINDS = {
    "4:2:0": ("RGB", "JPEG", {}),
    "4:2:2": ("RGB", "JPEG", {"subsampling": 1}),
    "progressive": ("RGB", "JPEG", {"progressive": True, "subsampling": 0}),
    "restarts": ("RGB", "JPEG", {"restart_marker_blocks": 2}),
    "rgb jpeg": ("RGB", "JPEG", {"keep_rgb": True}),
    "grey jpeg": ("L", "JPEG", {}),
    "cmyk": ("CMYK", "JPEG", {}),
    "png": ("RGBA", "PNG", {}),
    "palette": ("P", "PNG", {}),
    "grey and alpha": ("LA", "PNG", {}),
    "one bit": ("1", "PNG", {}),
    "lossy webp": ("RGB", "WEBP", {}),
    "lossless webp": ("RGBA", "WEBP", {"lossless": True, "exact": True}),
    "gif": ("P", "GIF", {"save_all": True, "append_images": [Image.new("P", (97, 65))]}),
}


def of_kind(name, image=None):
    mode, kind, options = KINDS[name]
    return encoded((image or photo()).convert(mode), kind, **options)


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_has_pillows_pixels(name):
    data = of_kind(name)
    np.testing.assert_array_equal(loaded(data, alpha=True), shown(data, "RGBA"))
    assert np.abs(loaded(data, dtype="float32") * 255 - shown(data, "RGBA")[..., :3]).max() < 1.01


@pytest.mark.parametrize("name", ["4:2:0", "4:2:2", "progressive", "cmyk", "png", "grey jpeg"])
@pytest.mark.parametrize("size", [(40, 56), (150, 200)])
def test_resizing_gives_pillows_on_every_device(name, size, device):
    data = of_kind(name, photo(241, 163))
    bands = Image.open(io.BytesIO(data)).convert("RGBA").split()
    expected = np.stack([band.resize(size[::-1], Image.BILINEAR) for band in bands], -1)
    error = np.abs(loaded(data, size=size, alpha=True, device=device) - expected.astype(int))
    assert error.mean() < 0.6


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_the_picture(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(photo().convert("RGB"), kind, exif=exif, subsampling=0, lossless=True)
    np.testing.assert_array_equal(loaded(data), shown(data))
    part = loaded(data, region=fs.Crop.at(3, 5, 20, 30), horizontal_flip=True)
    assert np.abs(part - shown(data)[3:23, 34:4:-1]).max() <= 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_avif_is_read_and_turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(photo().convert("RGB"), "AVIF", exif=exif, subsampling="4:4:4")
    assert np.abs(loaded(data) - shown(data)).max() <= 1


def test_sixteen_bits_are_kept_as_floats_and_saved():
    levels = np.arange(65536, dtype=np.uint16).reshape(256, 256)
    data = fs.save_image(None, levels, format="png")
    np.testing.assert_array_equal(Image.open(io.BytesIO(data)), levels)
    ours = loaded(data, color="gray", dtype="float32")[..., 0]
    np.testing.assert_array_equal(np.rint(ours * 65535), levels)
    np.testing.assert_array_equal(loaded(data)[..., 1], np.rint(levels / 257))


def test_alpha_is_not_normalised_and_bars_are_transparent():
    options = {"size": (40, 40), "letterbox": (9, 9, 9), "normalize": "imagenet"}
    pixels = loaded(of_kind("4:2:0"), alpha=True, **options)
    np.testing.assert_allclose(pixels[[0, 20], 20, 3], [0, 1], atol=1e-6)
    np.testing.assert_array_equal(pixels[..., :3], loaded(of_kind("4:2:0"), **options))


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("options", [{}, {"size": (8, 8)}])
def test_a_cut_file_is_an_error(name, options):
    data = of_kind(name)
    for share in [0, 0.02, 0.3, 0.6, 0.9]:
        with pytest.raises(ValueError, match="not a readable image"):
            loaded(data[: int(len(data) * share)], **options)


@pytest.mark.parametrize("name", ["4:2:0", "restarts", "png"])
def test_damage_is_an_error(name):
    data = of_kind(name)
    middle = len(data) * 2 // 3
    for damaged in [data[:middle] + data[middle + 200 :], data[:middle] + data[middle - 200 :]]:
        with pytest.raises(ValueError, match="not a readable image"):
            loaded(damaged)


def test_padding_that_cameras_leave_changes_nothing():
    data = of_kind("4:2:0")
    tables = data.index(b"\xff\xdb")
    for padded in [
        data + b"a trailer",
        data[:tables] + b"\0\0" + data[tables:],
        data[:-2] + bytes(99) + data[-2:],
        data[:-2] + bytes(99) + data[-2:] + bytes(99),
    ]:
        np.testing.assert_array_equal(loaded(padded), loaded(data))


def test_the_limit_on_pixels_is_held_by_the_header():
    png, jpeg = bytearray(of_kind("png")), bytearray(of_kind("4:2:0"))
    png[16:24] = struct.pack(">II", 60000, 60000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    at = jpeg.index(b"\xff\xc0") + 5
    jpeg[at : at + 4] = struct.pack(">HH", 60000, 60000)
    for data in [png, jpeg]:
        with pytest.raises(ValueError, match="picture_pixels"):
            loaded(data, size=(8, 8))


def test_bad_files_and_other_sizes_in_a_batch(tmp_path):
    (tmp_path / "png.jpg").write_bytes(of_kind("png"))
    sources = [b"words", tmp_path / "png.jpg", io.BytesIO(of_kind("gif")), tmp_path / "none"]
    batch = fs.load_images(sources, on_error="skip")
    assert (batch.data.shape, batch.source_indices) == ((2, 3, 65, 97), [1, 2])
    assert [type(error) for error in batch.errors.values()] == [ValueError, FileNotFoundError]
    mixed = [of_kind("png"), of_kind("cmyk", photo(8, 9))]
    assert [data.shape for data in fs.load_image_list(mixed).data] == [(3, 65, 97), (3, 9, 8)]
    with pytest.raises(ValueError, match="same size"):
        fs.load_images(mixed)


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
def test_pillow_reads_a_saved_png(tmp_path, mode, device):
    pixels = np.atleast_3d(photo().convert(mode)).copy()
    for picture in [pixels, pixels.transpose(2, 0, 1) / np.float32(255)]:
        fs.save_image(tmp_path / "a.PNG", fs.from_dlpack(picture).to(device))
        assert Image.open(tmp_path / "a.PNG").mode == mode
        np.testing.assert_array_equal(shown((tmp_path / "a.PNG").read_bytes(), mode), pixels)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_saved_jpeg_has_its_quality(mode):
    pixels, errors = np.array(photo().convert(mode)), []
    for quality in [20, None, 100]:
        file = io.BytesIO()
        fs.save_image(file, pixels, format="jpeg", quality=quality)
        errors.append(np.abs(shown(file.getvalue(), mode) - np.atleast_3d(pixels)).mean())
    assert errors[0] > 2 > errors[1] > errors[2]


@pytest.mark.parametrize(
    ("name", "shape", "options", "reason"),
    [
        ("a.bmp", (3, 8, 8), {}, "png, jpg or jpeg"),
        ("a.jpg", (4, 8, 8), {}, "channels"),
        ("a.png", (2, 3, 8, 8), {}, "not one picture"),
        ("a.png", (3, 0, 8), {}, "no pixels"),
        ("a.png", (3, 8, 8), {"quality": 5}, "no quality"),
        ("a.jpg", (3, 1, 70000), {}, "65500"),
    ],
)
def test_a_refused_image_leaves_no_file(tmp_path, name, shape, options, reason):
    with pytest.raises(ValueError, match=reason):
        fs.save_image(tmp_path / name, np.zeros(shape, np.uint8), **options)
    assert not list(tmp_path.iterdir())


def test_a_folder_or_a_list_is_a_video_in_natural_order(tmp_path, device):
    for number in range(12):
        Image.new("RGB", (32, 24), (number, 0, 0)).save(tmp_path / f"frame {number}.png")
    (tmp_path / "._frame 3.png").write_bytes(b"a fork")
    (tmp_path / "labels.txt").write_text("words")
    paths = sorted(tmp_path.glob("frame*"), reverse=True)
    for source in [tmp_path, paths]:
        video = fs.VideoDecoder(source, fps=4, device=device, size=12)
        video = pickle.loads(pickle.dumps(video))
        assert (len(video), video.metadata.duration_seconds) == (12, 3)
        frames = video.get_frames(fs.Selection.times([2.5, 0.3, 2.5]))
        assert frames.data.to("cpu").numpy()[:, 0, 0, 0].tolist() == [10, 1, 10]
        assert [int(frame.to("cpu").numpy()[0, 0, 0]) for frame in video] == list(range(12))
    assert fs.load_batch([tmp_path, paths], fs.Selection.uniform(3)).data.shape == (2, 3, 3, 24, 32)
    (tmp_path / "frame 5.png").write_bytes(b"\x89PNG")
    with pytest.raises(ValueError, match=r"frame 5\.png: not a readable image"):
        video[4:7]


def test_frames_of_a_folder_get_the_crops_and_the_bars_of_a_video(tmp_path):
    ffmpeg("-f lavfi -i testsrc2=s=64x48:d=0.4 -pix_fmt rgb24", tmp_path / "%d.png")
    folder = fs.VideoDecoder(tmp_path)
    video = fs.VideoDecoder(folder.save(None, format="mkv", lossless=True))
    clips = fs.Selection.clips_at_regular_indices(num_clips=3, num_frames_per_clip=2)
    options = {"size": fs.RandomResizedCrop(16, seed=1), "vertical_flip": fs.RandomFlip(seed=2)}
    ours, expected = (one.get_frames(clips, **options).data.numpy() for one in (folder, video))
    np.testing.assert_array_equal(ours, expected)
    Image.new("RGB", (24, 48), "white").save(tmp_path / "2.png")
    assert folder.get_frame_at(1, size=24).data.numpy()[0, 0, [0, 16]].tolist() == [0, 255]
