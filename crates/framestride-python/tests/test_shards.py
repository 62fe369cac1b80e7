import random

import pytest
from framestride._shards import find_videos, plan_tasks


def test_every_part_of_every_file_is_planned_once():
    draw = random.Random(0)
    for _ in range(200):
        sizes = [(str(n), draw.choice([0, 9, 10**6, 10**9])) for n in range(draw.randint(1, 30))]
        most = draw.randint(1, 40)
        tasks = plan_tasks(sizes, most, can_split=True)
        shards = [shard for task in tasks for shard in task]
        counts = {shard.path: shard.count for shard in shards}
        expected = [(path, index) for path, _ in sizes for index in range(counts[path])]
        assert [(shard.path, shard.index) for shard in shards] == expected
        assert len(tasks) <= most


def test_a_large_file_is_divided_and_small_ones_are_grouped():
    sizes = [("long", 300 << 20)] + [(str(n), 1 << 20) for n in range(100)]
    assert list(map(len, plan_tasks(sizes, 4, can_split=True))) == [1, 1, 1, 100]
    assert list(map(len, plan_tasks(sizes, 4, can_split=False))) == [1, 100]


def test_a_folder_gives_its_videos_in_order(tmp_path):
    (tmp_path / "b.mp4").mkdir()
    for name in ["c.MKV", "b.mp4/a.mp4", "._c.MKV", "labels.csv"]:
        (tmp_path / name).write_text("x")
    assert find_videos(tmp_path) == [(str(tmp_path / name), 1) for name in ["b.mp4/a.mp4", "c.MKV"]]
    with pytest.raises(FileNotFoundError):
        find_videos([])
