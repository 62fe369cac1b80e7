"""The substitute for decord, and taking over a package's name. Neither needs PyTorch."""

import io
import subprocess
import sys

import framestride as fs
import numpy as np
import pytest
from clips import FRAMES, HEIGHT, RATE, WIDTH, numbers
from framestride.decord import DECORDError, VideoReader, cpu


def numbers_of(frames):
    return numbers(fs.from_dlpack(np.moveaxis(frames.asnumpy(), -1, -3)))


def test_frames_come_by_index_with_their_channels_last(clip):
    reader = VideoReader(uri=str(clip), ctx=cpu(0))
    assert (len(reader), reader.get_avg_fps()) == (FRAMES, RATE)
    batch = reader.get_batch(np.array([30.7, -1, 2, 30]))
    assert (batch.shape, batch.asnumpy().dtype) == ((4, HEIGHT, WIDTH, 3), np.uint8)
    assert numbers_of(batch) == [30, FRAMES - 1, 2, 30]
    assert numbers_of(reader[5:20:7]) == [5, 12, 19]
    assert reader.get_key_indices()[:2] == [0, 12]
    np.testing.assert_allclose(reader.get_frame_timestamp([1, -1]) * RATE, [[1, 2], [59, 60]], 1e-6)


def test_next_goes_on_from_the_last_frame_or_seek(clip):
    reader = VideoReader(io.BytesIO(clip.read_bytes()), width=32)
    assert reader[7].shape == (HEIGHT, 32, 3)
    assert numbers_of(reader.next()) == 8
    reader.seek_accurate(FRAMES - 3)
    reader.skip_frames(2)
    assert numbers_of(reader.next()) == FRAMES - 1
    with pytest.raises(StopIteration):
        reader.next()


def test_errors_have_decords_types(clip):
    with pytest.raises(DECORDError, match=r"absent\.mp4"):
        VideoReader("absent.mp4")
    with pytest.raises(IndexError):
        VideoReader(clip).get_batch([FRAMES])


PROGRAM = """
import importlib.metadata, importlib.util, multiprocessing, sys

def report():
    assert importlib.util.find_spec("decord")
    from decord.bridge import set_bridge
    import decord, framestride.decord
    assert decord is framestride.decord and set_bridge is decord.bridge.set_bridge
    return importlib.metadata.version("decord") == decord.__version__, "torch" in sys.modules

if __name__ == "__main__":
    import framestride.decord
    framestride.decord.install()
    framestride.decord.install()
    print(report())
    for method in "spawn", "forkserver":
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(report))
"""


def test_install_reaches_version_checks_and_new_processes(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "decord.py").write_text("raise ImportError('this is the other decord')")
    output = subprocess.check_output([sys.executable, "-W", "error", tmp_path / "program.py"])
    assert output.split(b"\n") == [b"(True, False)"] * 3 + [b""]
