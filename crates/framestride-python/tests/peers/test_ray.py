"""A cluster of two nodes. Ray finds its own IP address by opening a socket to a public one, so
these tests run only in a network namespace that has nothing but loopback."""

import os
import signal
import socket

import framestride as fs
import numpy as np
import pytest
import ray
from clips import ffmpeg
from framestride.ray import read_videos, repack
from programs import load
from ray.cluster_utils import Cluster

SELECTION = fs.Selection.clips_at_random_indices(num_clips=3, num_frames_per_clip=4, seed=7)
OPTIONS = {"size": (24, 24), "normalize": "imagenet"}
BROKEN = ["100-empty.mp4", "100-text.mkv", "100-truncated.mp4"]


@pytest.fixture(scope="module", autouse=True)
def cluster():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    node = {"num_cpus": 2, "node_ip_address": "127.0.0.1", "object_store_memory": 200 << 20}
    cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
    cluster.add_node(**node)
    ray.init(cluster.address, _node_ip_address="127.0.0.1")
    ray.data.DataContext.get_current().enable_progress_bars = False
    yield
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    segments = "-g 25 -sc_threshold 0 -f segment -segment_time 1 -reset_timestamps 1"
    ffmpeg(f"-f lavfi -i testsrc2=s=64x48:r=25:d=200 {segments}", folder / "%03d.mp4")
    for name, data in zip(
        BROKEN, [b"", b"text", (folder / "000.mp4").read_bytes()[:900]], strict=True
    ):
        (folder / name).write_bytes(data)
    return folder


def assert_same_as_one_process(dataset, paths, broken=()):
    rows = dataset.take_all()
    by_clip = {(row["path"], row["clip"]): row for row in rows}
    assert len(rows) == len(by_clip) == 3 * len(paths)
    for path in paths:
        selection = SELECTION.reseeded(sorted([*paths, *broken]).index(path))
        for number, clip in enumerate(fs.VideoDecoder(path, **OPTIONS).get_frames(selection)):
            row = by_clip[str(path), number]
            np.testing.assert_array_equal(row["frames"], clip.data.numpy(), strict=True)
            np.testing.assert_array_equal(row["pts_seconds"], clip.pts_seconds)


def test_the_clips_are_one_processs_even_if_a_worker_is_killed(folder, tmp_path):
    def report(path, error):
        (tmp_path / os.path.basename(path)).write_text(str(error))
        # The broken files are in the middle of a task, which has given some blocks by now.
        if not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    dataset = read_videos(folder, SELECTION, on_error=report, override_num_blocks=7, **OPTIONS)
    sound = sorted(folder.glob("???.mp4"))
    assert len(sound) == 200
    assert_same_as_one_process(dataset, sound, [folder / name for name in BROKEN])
    assert sorted(os.listdir(tmp_path)) == [*BROKEN, "killed"]
    assert all("not a readable video" in (tmp_path / name).read_text() for name in BROKEN)


def test_a_model_travels_to_the_workers_and_runs_over_the_clips(folder):
    model, paths = load("pictures"), sorted(folder.glob("00?.mp4"))
    options = {"size": (6, 8), "normalize": "imagenet"}

    def add_maxima(row):
        return {**row, "maxima": model(row["frames"])[2].numpy()}

    rows = read_videos(paths, SELECTION, **options).map(add_maxima).take_all()
    assert len(rows) == 3 * len(paths)
    for row in rows:
        np.testing.assert_array_equal(row["maxima"], row["frames"].max((2, 3)), strict=True)


def test_a_bad_file_is_an_error_unless_it_is_skipped(folder):
    paths = [folder / "000.mp4", folder / BROKEN[1]]
    with pytest.raises(Exception, match=f"{BROKEN[1]}: not a readable video"):
        read_videos(paths, SELECTION, **OPTIONS).take_all()
    assert_same_as_one_process(read_videos(paths, SELECTION, on_error="skip", **OPTIONS), paths[:1])


def test_a_long_file_is_divided_among_tasks(tmp_path):
    path = tmp_path / "long.mkv"
    ffmpeg("-f lavfi -i testsrc2=s=320x240:d=5 -c:v rawvideo", path)
    dataset = read_videos(path, SELECTION, override_num_blocks=3, **OPTIONS).materialize()
    assert dataset.num_blocks() == 3
    assert_same_as_one_process(dataset, [path])


def test_unseeded_clips_and_crops_are_drawn_for_each_row_and_each_reading(tmp_path):
    path = tmp_path / "long.mkv"
    ffmpeg("-f lavfi -i testsrc2=s=320x240:d=5 -c:v rawvideo", path)
    clips = fs.Selection.clips_at_random_indices(num_clips=9)
    dataset = read_videos(path, clips, override_num_blocks=3, size=8)
    readings = [
        sorted((row["clip"], row["indices"][0]) for row in dataset.take_all()) for _ in "12"
    ]
    assert [number for number, _ in readings[0]] == list(range(9))
    assert readings[0] != readings[1]

    first = fs.Selection.clips_at_regular_indices(num_clips=9, sampling_range_end=1)
    rows = read_videos(path, first, crop=fs.Crop.random(160, 160), override_num_blocks=1).take_all()
    assert len({row["frames"].tobytes() for row in rows}) > 3


@pytest.mark.parametrize("blocks", [1, 6])
def test_seeded_crops_and_flips_are_a_batchs_however_the_work_is_divided(tmp_path, blocks):
    paths = [tmp_path / "first.mkv", tmp_path / "second.mkv"]
    for path in paths:
        ffmpeg("-f lavfi -i testsrc2=s=320x240:d=5 -c:v rawvideo", path)
    options = {"size": fs.RandomResizedCrop(24, seed=1), "horizontal_flip": fs.RandomFlip(seed=2)}
    rows = read_videos(paths, SELECTION, override_num_blocks=blocks, **options).take_all()
    rows.sort(key=lambda row: (row["path"], row["clip"]))
    expected = fs.load_batch(paths, SELECTION, **options).data.numpy()
    np.testing.assert_array_equal([row["frames"] for row in rows], np.concatenate(expected))


@pytest.mark.parametrize("blocks", [1, 3])
def test_nearby_frames_move_to_keys_however_the_work_is_divided(tmp_path, blocks):
    ffmpeg("-f lavfi -i testsrc2=s=64x48:d=2 -c:v libx264 -g 10", tmp_path / "clip.mp4")
    selection = fs.Selection.indices([2, 18, 33]).within(seconds=0.2)
    (row,) = read_videos(tmp_path, selection, override_num_blocks=blocks).take_all()
    assert row["indices"].tolist() == [0, 20, 30]


def test_a_data_set_is_repacked_on_the_cluster_and_resumed(tmp_path):
    for number in range(6):
        ffmpeg("-f lavfi -i testsrc2=s=64x48:d=0.2", tmp_path / f"{number}.mkv")
    (tmp_path / "bad.mp4").write_text("words")
    report = repack(tmp_path, tmp_path / "packed", on_error="skip", shorter_side=24)
    assert [fs.VideoDecoder(copy)[:].shape for copy in report.written.values()] == [
        (5, 3, 24, 32)
    ] * 6
    assert list(report.errors) == [tmp_path / "bad.mp4"]
    assert (
        repack(tmp_path, tmp_path / "packed", on_error="skip", shorter_side=24).kept
        == report.written
    )


def test_a_budget_gives_each_file_its_own_size(tmp_path):
    for name, size in [("tall", "48x64"), ("wide", "64x48")]:
        ffmpeg(f"-f lavfi -i testsrc2=s={size}:d=0.2", tmp_path / f"{name}.mp4")
    size = fs.PixelBudget(max_pixels=800, multiple_of=8)
    rows = read_videos(tmp_path, fs.Selection.uniform(2), size=size, override_num_blocks=1)
    shapes = sorted(row["frames"].shape for row in rows.take_all())
    assert shapes == [(2, 3, 24, 32), (2, 3, 32, 24)]


def test_a_cut_file_is_an_error_unless_it_is_allowed(tmp_path):
    path, selection = tmp_path / "cut.mp4", fs.Selection.uniform(2)
    ffmpeg("-f lavfi -i testsrc2=s=64x48:d=2 -c:v mjpeg -movflags faststart", path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(Exception, match="cut short"):
        read_videos(path, selection).take_all()
    [row] = read_videos(path, selection, allow_truncated=True).take_all()
    assert row["indices"].tolist() == [0, len(fs.VideoDecoder(path)) - 1]


@pytest.mark.parametrize("cpus", [1, 2])
def test_threads_match_a_tasks_cpus(folder, tmp_path, cpus):
    def report(path, error):
        (tmp_path / "threads").write_text(str(fs.get_num_threads()))

    paths = [folder / "000.mp4", folder / BROKEN[0]]
    read_videos(paths, SELECTION, on_error=report, num_cpus=cpus, **OPTIONS).take_all()
    assert (tmp_path / "threads").read_text() == str(cpus)
