"""TorchCodec's samplers.

Each takes a decoder, and the keywords of the `Selection` method of the same name. The result's
`data` is `[clips, frames, ...]`.
"""

import inspect
from collections.abc import Callable
from typing import Concatenate, ParamSpec

from ._arguments import public
from ._frames import FrameBatch
from ._selection import Selection
from ._tensor_types import Data
from ._video import VideoDecoder

__all__ = [
    "clips_at_random_indices",
    "clips_at_random_timestamps",
    "clips_at_regular_indices",
    "clips_at_regular_timestamps",
]

_Options = ParamSpec("_Options")


def _sampler(
    select: Callable[_Options, Selection],
) -> Callable[Concatenate[VideoDecoder[Data], _Options], FrameBatch[Data]]:
    def sample(
        decoder: VideoDecoder[Data], /, *rest: _Options.args, **options: _Options.kwargs
    ) -> FrameBatch[Data]:
        return decoder.get_frames(select(*rest, **options))

    sample.__name__ = sample.__qualname__ = select.__name__
    sample.__doc__ = f"{select.__doc__}\n\nIt takes the keywords of `Selection.{select.__name__}`."
    own = inspect.signature(sample)
    parameters = own.parameters["decoder"], *inspect.signature(select).parameters.values()
    sample.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    return public()(sample)


clips_at_random_indices = _sampler(Selection.clips_at_random_indices)
clips_at_random_timestamps = _sampler(Selection.clips_at_random_timestamps)
clips_at_regular_indices = _sampler(Selection.clips_at_regular_indices)
clips_at_regular_timestamps = _sampler(Selection.clips_at_regular_timestamps)
