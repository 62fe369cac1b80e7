"""Bad files in a batch, and truncated files."""

import pickle

import framestride as fs
import pytest
from clips import FRAMES, ffmpeg, numbers
from framestride import Selection
from numpy.testing import assert_array_equal

ENDS = Selection.uniform(2)


def test_the_first_bad_file_raises_its_error(clip, tmp_path):
    (tmp_path / "text.mp4").write_text("Not a video.")
    with pytest.raises(ValueError, match=r"text\.mp4: not a readable video"):
        fs.load_batch([clip, tmp_path / "text.mp4", "absent.mp4"], ENDS)
    with pytest.raises(FileNotFoundError, match=r"absent\.mp4"):
        fs.load_batch(["absent.mp4", clip], ENDS)
    with pytest.raises(ValueError, match="on_error"):
        fs.load_batch([clip], ENDS, on_error="ignore")


@pytest.mark.parametrize(
    ("on_error", "expected", "source_indices"),
    [("zeros", [[0, 59], [0, 0], [0, 0], [0, 59]], [0, 1, 2, 3]), ("skip", [[0, 59]] * 2, [0, 3])],
)
def test_a_bad_file_is_skipped_or_zeroed_on_request(clip, on_error, expected, source_indices):
    sources = [clip, "absent.mp4", b"junk", clip.read_bytes()]
    flips = [{}, {}, {}, {"horizontal_flip": True}]
    batch = fs.load_batch(sources, ENDS, on_error=on_error, row_options=flips, size=(48, 32))
    assert (numbers(batch.data), batch.source_indices) == (expected, source_indices)
    assert {at: type(e) for at, e in batch.errors.items()} == {1: FileNotFoundError, 2: ValueError}
    assert_array_equal(batch.rows[3].data, batch.data[0].flip(-1))
    assert_array_equal(batch.rows[3].data, batch.data[-1])


@pytest.mark.parametrize("on_error", ["raise", "skip", "zeros"])
def test_files_of_different_shapes_are_always_an_error(clip, tmp_path, on_error):
    ffmpeg("-f lavfi -i testsrc2=s=48x64:d=0.2", tmp_path / "portrait.mp4")
    with pytest.raises(ValueError, match=r"numbered\.mp4.*portrait\.mp4"):
        fs.load_batch([tmp_path / "portrait.mp4", clip], ENDS, on_error=on_error, size=32)


def test_a_list_holds_files_of_different_sizes_and_lengths(clip, tmp_path, device):
    ffmpeg("-f lavfi -i testsrc2=s=48x64:d=0.2", tmp_path / "portrait.mp4")
    sources, selection = [tmp_path / "portrait.mp4", "absent.mp4", clip], Selection.during(fps=10)
    options = {"size": fs.PixelBudget(max_pixels=800, multiple_of=8), "device": device}
    batch = fs.load_batch_list(sources, selection, on_error="skip", **options)
    assert [data.shape for data in batch.data] == [(2, 3, 32, 24), (24, 3, 24, 32)]
    assert batch.source_indices == [0, 2]
    assert {at: type(error) for at, error in batch.errors.items()} == {1: FileNotFoundError}
    for data, at in zip(batch.data, batch.source_indices, strict=True):
        alone = fs.VideoDecoder(sources[at], **options).get_frames(selection)
        assert_array_equal(data.to("cpu"), alone.data.to("cpu"))
        assert_array_equal(batch.rows[at].pts_seconds, alone.pts_seconds)

    with pytest.raises(FileNotFoundError, match=r"absent\.mp4"):
        fs.load_batch_list(sources, selection)
    with pytest.raises(ValueError, match="zeros"):
        fs.load_batch_list(sources, selection, on_error="zeros")
    assert fs.load_batch_list([], selection).data == []


@pytest.fixture(scope="module")
def cut(clip, tmp_path_factory):
    path = tmp_path_factory.mktemp("cut") / "cut.mp4"
    ffmpeg("-i", clip, "-an", "-c:v", "mjpeg", "-q:v", "1", "-movflags", "faststart", path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path


def test_a_cut_file_says_so_and_gives_the_frames_that_are_there(clip, cut):
    decoder = fs.VideoDecoder(cut)
    assert decoder.metadata.is_truncated
    assert not fs.VideoDecoder(clip).metadata.is_truncated
    assert 10 < len(decoder) < FRAMES
    assert (numbers(decoder[7]), numbers(decoder[2:5])) == (7, [2, 3, 4])


@pytest.mark.parametrize(
    "last_frame",
    [
        lambda decoder: decoder[-1],
        lambda decoder: decoder.get_frames_at([0, -1]).data[1],
        lambda decoder: decoder[3:][-1],
        lambda decoder: decoder[-2:][-1],
        lambda decoder: decoder[:FRAMES][-1],
        lambda decoder: list(decoder)[-1],
    ],
)
def test_the_end_of_a_cut_file_is_an_error_unless_it_is_allowed(cut, last_frame):
    allowed = pickle.loads(pickle.dumps(fs.VideoDecoder(cut, allow_truncated=True)))
    assert numbers(last_frame(allowed)) == len(allowed) - 1
    for decoder in [fs.VideoDecoder(cut), pickle.loads(pickle.dumps(fs.VideoDecoder(cut)))]:
        with pytest.raises(ValueError, match="cut short"):
            last_frame(decoder)


def test_an_index_beyond_a_cut_names_the_cut(cut):
    with pytest.raises(ValueError, match="cut short"):
        fs.VideoDecoder(cut)[FRAMES - 1]
    with pytest.raises(IndexError):
        fs.VideoDecoder(cut, allow_truncated=True)[FRAMES - 1]


def test_a_batch_takes_a_cut_file_only_if_it_is_allowed(cut):
    batch = fs.load_batch([cut], ENDS, allow_truncated=True)
    assert numbers(batch.data) == [[0, len(fs.VideoDecoder(cut)) - 1]]
    with pytest.raises(ValueError, match=r"cut\.mp4: the file is cut short"):
        fs.load_batch([cut], ENDS)
