"""Operations that are recorded once, and replayed on new inputs."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from . import _native
from ._arguments import public
from ._indexing import IS_RECORDING
from ._native import Tensor
from ._typing import TensorLike

_Result = TypeVar("_Result", bound=Tensor | Sequence[Tensor])


class Graph(Generic[_Result]):
    """The tensor operations of a function, which run again with one submission to their device.

        spectrum = framestride.Graph(lambda x: abs(framestride.fft.rfft2(x)), example)
        magnitudes = spectrum(frames)

    Args:
        function: It runs once, on copies of the examples, and returns a tensor, or a tuple or a
            list of them. Other tensors that it uses are kept by reference. Reading the values of
            its inputs or results, or passing them to another library, raises ValueError.
        examples: Later inputs must have the same shapes, dtypes and device.
    """

    @public()
    def __init__(self, function: Callable[..., _Result], *examples: TensorLike) -> None:
        self._collect: Callable[[list[Tensor]], Any] = tuple

        def body(inputs: list[Tensor]) -> list[Tensor]:
            token = IS_RECORDING.set(True)
            try:
                result = function(*inputs)
            finally:
                IS_RECORDING.reset(token)
            outputs: list[Any] = list(result) if isinstance(result, tuple | list) else [result]
            for output in outputs:
                if not isinstance(output, Tensor):
                    kind = type(output).__name__
                    raise TypeError(f"function must return framestride's tensors, not {kind}")
            if isinstance(result, Tensor):
                self._collect = lambda tensors: tensors[0]
            elif type(result) is not tuple:
                # A named tuple is made by `_make`.
                self._collect = getattr(result, "_make", list)
            return outputs

        self._recording = _native.Recording(body, examples)
        self._outputs = self._recording.outputs()
        self._locks: dict[int, threading.Lock] = {}
        self.inputs = tuple(self._recording.inputs())
        """The tensors that the operations read. Write to them before calling `replay`."""
        self.command_count = self._recording.command_count()
        """How many kernels, copies and fills `replay` runs. A fused chain is one."""
        self.scratch_bytes = self._recording.scratch_bytes()
        """The size of the block of memory that the intermediate results share."""

    @public()
    def __call__(self, *inputs: TensorLike) -> _Result:
        """Runs the operations on new inputs. The results are new tensors."""
        with self._lock():
            self._recording.run(inputs)
            result: _Result = self._collect([output.clone() for output in self._outputs])
        return result

    def replay(self) -> _Result:
        """Runs on the values now in `inputs`. It copies nothing, so each run overwrites results."""
        with self._lock():
            self._recording.run(self.inputs)
        result: _Result = self._collect(self._outputs)
        return result

    def _lock(self) -> threading.Lock:
        # A forked child must not wait for a lock that a thread of its parent held.
        return self._locks.setdefault(os.getpid(), threading.Lock())
