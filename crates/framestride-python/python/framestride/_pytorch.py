"""Makes PyTorch's `default_collate` and torchvision's v2 transforms accept our tensors.

Both look a type up in a registry of PyTorch's. Without an entry the first fails, and the second
returns its input unchanged. This module adds the entries as soon as the program has imported
PyTorch. It never imports PyTorch first.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from ._audio import AudioSamples
from ._batch import Batch, BatchList
from ._frames import Frame, FrameBatch, Planes
from ._import_hook import after_import
from ._native import Tensor, from_dlpack
from ._tensor_types import to_pytorch


def _register() -> None:
    from torch.utils._pytree import register_pytree_node
    from torch.utils.data._utils.collate import default_collate_fn_map

    default_collate_fn_map[Tensor] = _collate_tensors
    default_collate_fn_map[AudioSamples] = _collate_sound
    # A transform works on the leaves of a pytree, so our tensor is a node with a PyTorch leaf.
    register_pytree_node(Tensor, lambda tensor: ([to_pytorch(tensor)], None), _only_leaf)
    for frames in (Frame, FrameBatch):
        default_collate_fn_map[frames] = _collate_frames
        register_pytree_node(frames, _split_frames, _join_frames)
    for several in (Batch, BatchList, Planes):
        register_pytree_node(several, _refuse, _only_leaf)


def _collate(items: Iterable[Any], collate_fn_map: Any) -> Any:
    from torch.utils.data._utils.collate import collate

    return collate(list(items), collate_fn_map=collate_fn_map)


def _collate_tensors(batch: Sequence[Any], *, collate_fn_map: Any) -> Any:
    theirs = (to_pytorch(item) if isinstance(item, Tensor) else item for item in batch)
    return _collate(theirs, collate_fn_map)


def _fields(batch: Sequence[Any]) -> list[list[Any]]:
    return [[getattr(item, field.name) for item in batch] for field in dataclasses.fields(batch[0])]


def _collate_frames(batch: Sequence[Any], *, collate_fn_map: Any) -> FrameBatch[Any]:
    data, *labels = _fields(batch)
    return FrameBatch(_collate(data, collate_fn_map), *map(np.stack, labels))


def _collate_sound(batch: Sequence[Any], *, collate_fn_map: Any) -> AudioSamples[Any]:
    return AudioSamples(*(_collate(values, collate_fn_map) for values in _fields(batch)))


def _only_leaf(leaves: Iterable[Any], _: None) -> Any:
    [leaf] = leaves
    return leaf


def _split_frames(frames: Any) -> tuple[list[Any], Any]:
    # A transform would return a NumPy array unchanged.
    data = from_dlpack(frames.data) if isinstance(frames.data, np.ndarray) else frames.data
    return [data], dataclasses.replace(frames, data=None)


def _join_frames(leaves: Iterable[Any], labels: Any) -> Any:
    data, leading = _only_leaf(leaves, None), np.shape(labels.pts_seconds)
    if hasattr(data, "shape") and tuple(data.shape[: len(leading)]) != leading:
        raise ValueError(
            f"the times of {leading} frames do not fit data of shape {tuple(data.shape)}; to "
            "choose among frames, index the FrameBatch, or transform only its .data"
        )
    return dataclasses.replace(labels, data=data)


def _refuse(several: object) -> NoReturn:
    """Refuses an object with several tensors, because a transform would change only the first."""
    raise TypeError(f"a {type(several).__name__} has several tensors; pass one from its .data")


after_import("torch", _register)
