"""AVIF and HEIC: alpha, tiles, crops and rotations. The tiled files are assembled here."""

import random
import struct

import framestride as fs
import numpy as np
import pytest
from clips import ffmpeg
from PIL import Image
from test_images import encoded, loaded, photo, shown

TILE = 64
LEVELS = np.random.default_rng(0).integers(0, 256, (4, 2, 2, 3), np.uint8)
"""Four tiles, each with a colour in each of its quarters."""
TILES = LEVELS.repeat(TILE // 2, 1).repeat(TILE // 2, 2)
MOSAIC = np.block([[[TILES[0]], [TILES[1]]], [[TILES[2]], [TILES[3]]]])


def box(kind, *parts):
    return struct.pack(">I4s", 8 + sum(map(len, parts)), kind) + b"".join(parts)


def contents(file, kind):
    start = file.index(kind)
    return file[start + 4 : start - 4 + int.from_bytes(file[start - 4 : start], "big")]


@pytest.fixture(scope="module")
def coded(tmp_path_factory):
    """The codec's configuration, and each tile in BT.709 at full range. Only the HEIF says so."""
    folder, pictures = tmp_path_factory.mktemp("tiles"), []
    for tile in TILES:
        fs.save_image(folder / "tile.png", tile)
        convert = "scale=out_color_matrix=bt709:out_range=pc,setparams=range=tv:colorspace=unknown"
        x265 = "-c:v libx265 -x265-params log-level=none:lossless=1:info=0"
        ffmpeg(f"-i {folder}/tile.png -vf {convert} -pix_fmt yuv444p {x265}", folder / "tile.mp4")
        file = (folder / "tile.mp4").read_bytes()
        pictures.append(contents(file, b"mdat"))
    return contents(file, b"hvcC"), pictures


def grid(coded, width, height, *transforms):
    """A HEIC whose item 5 is a grid of the items 1 to 4."""
    record, pictures = coded
    datas = [*pictures, struct.pack(">4B2H", 0, 0, 1, 1, width, height)]
    kinds, full = [b"hvc1"] * 4 + [b"grid"], bytes(4)
    properties = [
        box(b"hvcC", record),
        box(b"ispe", full, struct.pack(">2I", TILE, TILE)),
        box(b"ispe", full, struct.pack(">2I", width, height)),
        box(b"colr", b"nclx", struct.pack(">3HB", 1, 13, 1, 0x80)),
        *transforms,
    ]
    owned = [bytes([1, 2])] * 4 + [bytes(range(3, len(properties) + 1))]
    starts = np.cumsum([0, *map(len, datas)])
    entries, places, owners = zip(
        *(
            (
                box(b"infe", b"\2\0\0\0", struct.pack(">2H4sx", at + 1, 0, kinds[at])),
                struct.pack(">4H2I", at + 1, 1, 0, 1, starts[at], len(datas[at])),
                struct.pack(">HB", at + 1, len(owned[at])) + owned[at],
            )
            for at in range(5)
        ),
        strict=True,
    )
    return box(b"ftyp", b"heic", full, b"mif1") + box(
        b"meta",
        full,
        box(b"pitm", full, b"\0\5"),
        box(b"iinf", full, b"\0\5", *entries),
        box(b"iloc", b"\1\0\0\0\x44\0\0\5", *places),
        box(b"iref", full, box(b"dimg", struct.pack(">6H", 5, 4, 1, 2, 3, 4))),
        box(b"iprp", box(b"ipco", *properties), box(b"ipma", full, b"\0\0\0\5", *owners)),
        box(b"idat", *datas),
    )


def assert_near(actual, expected, gain=1):
    """Rounding Y, Cb and Cr to 8 bits moves a colour by up to 2 levels."""
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).max() <= 2 * gain


def test_tiles_are_joined_in_the_colours_that_the_file_states(coded):
    assert_near(loaded(grid(coded, 100, 70)), MOSAIC[:70, :100])


def test_a_crop_a_turn_and_a_mirror_apply_in_the_order_of_the_file(coded):
    crop = box(b"clap", struct.pack(">8i", 60, 1, 100, 2, -10, 1, 5, 1))
    turn, mirror = box(b"irot", b"\1"), box(b"imir", b"\1")
    kept = MOSAIC[44:94, 24:84]
    assert_near(loaded(grid(coded, 128, 128, crop, turn, mirror)), np.rot90(kept)[:, ::-1])
    assert_near(loaded(grid(coded, 128, 128, crop, mirror, turn)), np.rot90(kept[:, ::-1]))


@pytest.mark.parametrize("size", [(64, 128), (129, 128)])
def test_tiles_that_do_not_fit_their_grid_are_refused(coded, size):
    with pytest.raises(ValueError, match="damaged"):
        loaded(grid(coded, *size))


@pytest.mark.parametrize("is_premultiplied", [False, True])
def test_the_alpha_of_an_avif_is_read(is_premultiplied):
    image = photo()
    image.putalpha(image.getchannel("A").point(lambda level: 128 + level // 2))
    data = encoded(image, "AVIF", subsampling="4:4:4", alpha_premultiplied=is_premultiplied)
    # Dividing by an alpha of a half or more at most doubles the error.
    assert_near(loaded(data, alpha=True), shown(data, "RGBA"), 2 if is_premultiplied else 1)


@pytest.mark.parametrize("subsampling", ["4:2:0", "4:2:2"])
@pytest.mark.parametrize("size", [(1, 1), (40, 30), (41, 31)])
def test_the_chroma_of_an_avif_is_interpolated(subsampling, size):
    noise = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    data = encoded(Image.fromarray(noise), "AVIF", subsampling=subsampling, quality=100)
    # Pillow does not interpolate the last column of an odd width.
    columns = slice(size[1] // 2 * 2 or 1)
    assert_near(loaded(data)[:, columns], shown(data, "RGB")[:, columns])


def test_changed_bytes_give_an_image_or_an_error(coded):
    files = [grid(coded, 100, 70, box(b"irot", b"\1")), encoded(photo(), "AVIF")]
    generator, refused = random.Random(0), 0
    for file in files * 200:
        changed = bytearray(file)
        for _ in range(generator.randint(1, 3)):
            changed[generator.randrange(min(len(file), 700))] = generator.choice([0, 1, 9, 255])
        try:
            assert loaded(bytes(changed)).shape[2] == 3
        except ValueError:
            refused += 1
    assert 0 < refused < 400
