"""What a type checker must conclude about a user's code. mypy reads this, and nothing runs it."""

from typing import Any

import framestride as fs
import numpy as np
from typing_extensions import assert_type


def iteration(video: fs.VideoDecoder, audio: fs.AudioDecoder) -> None:
    for frame in video:
        for channel in frame:
            assert_type(channel.sqrt().add(1), fs.Tensor)
    for batch in video.stream():
        for one in batch:
            assert_type(one.data[[0, 2]], fs.Tensor)
    assert_type(list(reversed(video)), list[fs.Tensor])
    data, seconds, _ = video.get_frame_at(0)
    print(data.shape, round(seconds))
    samples, _, _, rate = audio.get_all_samples()
    print(samples.shape, range(rate))


def tensor_types(path: str, selection: fs.Selection) -> None:
    assert_type(fs.VideoDecoder(path)[0], fs.Tensor)
    assert_type(fs.load_batch([path], selection).data, fs.Tensor)
    video = fs.VideoDecoder(path, tensor_type=np.ndarray)
    arrays: list[np.ndarray[Any, Any]] = [
        video[0],
        fs.samplers.clips_at_random_indices(video, num_clips=2).data,
        fs.load_image_list([path], tensor_type=np.ndarray).data[0],
        fs.AudioDecoder(path, tensor_type=np.ndarray).get_all_samples().data,
    ]
    print(arrays, video[0].dim_order)  # type: ignore[attr-defined]


def elementwise(x: fs.Tensor, array: np.ndarray[Any, Any]) -> None:
    assert_type(fs.atan2(array, 2.0, out=x), fs.Tensor)
    assert_type((2 * x % 3 > x.exp()).shape, tuple[int, ...])
    fs.exp("text")  # type: ignore[arg-type]
    x.atan2()  # type: ignore[call-arg]
    print(x + "text", x % "text")  # type: ignore[operator]


def graphs(x: fs.Tensor) -> None:
    def both(x: fs.Tensor) -> tuple[fs.Tensor, fs.Tensor]:
        return x.min(), x.max()

    assert_type(fs.Graph(both, x)(x), tuple[fs.Tensor, fs.Tensor])


def models(path: str, x: fs.Tensor, array: np.ndarray[Any, Any]) -> None:
    assert_type(fs.Model(path)(x, array, 2), tuple[fs.Tensor, ...])
    assert_type(fs.Model(path).inputs[0].shape, tuple[int, ...])
    assert_type(x.topk(5).indices, fs.Tensor)
    print(fs.Model(path, tensor_type=np.ndarray)(x)[0].flags)
