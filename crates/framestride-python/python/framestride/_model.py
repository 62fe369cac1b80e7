"""Running a model that PyTorch has exported."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeAlias

from . import _native
from ._arguments import public
from ._native import Tensor
from ._tensor_types import DEFAULT_TENSOR_TYPE, Data, check_tensor_type, convert
from ._typing import Operand, TensorLike

_File: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview


@dataclass(frozen=True)
class ValueInfo:
    """An input or an output of a model."""

    shape: tuple[int, ...]
    dtype: str
    is_dynamic: bool
    """Whether the sizes in `shape` are upper bounds."""
    is_number: bool
    """Whether it was a Python number in the exported function. Its shape is then empty."""

    def __str__(self) -> str:
        bound = " up to" if self.is_dynamic else ""
        return self.dtype if self.is_number else f"{self.dtype}{bound} {list(self.shape)}"


@dataclass(frozen=True)
class MethodInfo:
    """One of the functions in a model's file."""

    name: str
    inputs: tuple[ValueInfo, ...]
    outputs: tuple[ValueInfo, ...]

    def __str__(self) -> str:
        inputs, outputs = (", ".join(map(str, side)) for side in (self.inputs, self.outputs))
        return f"{self.name}({inputs}) -> ({outputs})"


@dataclass(frozen=True)
class Timing:
    """The time that one operation of a model took."""

    operation: str
    description: str
    """The operation with its shapes."""
    seconds: float


class Model(Generic[Data]):
    """A PyTorch model that was exported as an ExecuTorch program.

        model = framestride.Model("resnet18.pte")
        [logits] = model(frames)

    It can be shared among threads, whose calls run side by side. A pickle or a copy holds the whole
    program, its weights and its state, so it needs no file.

    Args:
        source: The path or the bytes of a .pte file. A file is mapped into memory, so it must not
            be overwritten while the model is in use.
        device: Where it runs: cpu, vulkan, cuda or hip, with :N for an ordinal.
        weights: The path or the bytes of a .ptd file, if the program was exported with one.
        tensor_type: The type of the outputs, as for `VideoDecoder`.

    Raises:
        ValueError: The file is damaged, or needs what framestride lacks. The message lists it all.
    """

    @public()
    def __init__(
        self,
        source: _File,
        *,
        device: object = "cpu",
        weights: _File | None = None,
        tensor_type: type[Data] = DEFAULT_TENSOR_TYPE,
    ) -> None:
        check_tensor_type(tensor_type)
        self._given_device, self._tensor_type = device, tensor_type
        if isinstance(source, str | os.PathLike) and isinstance(weights, str | os.PathLike | None):
            self._model = _native.LoadedModel.load(source, weights, device)
        else:
            external = None if weights is None else _contents(weights)
            self._model = _native.LoadedModel.from_bytes(_contents(source), external, device)
        self.device = self._model.device()
        """The device on which the inputs must be, such as "cuda:0"."""
        self.methods = {
            name: MethodInfo(name, _described(inputs), _described(outputs))
            for name, inputs, outputs in self._model.methods()
        }
        """The inputs and the outputs of each method, by its name."""

    @property
    def inputs(self) -> tuple[ValueInfo, ...]:
        """What `forward` takes, or else the only method."""
        return self.methods[self._model.default_method()].inputs

    @property
    def outputs(self) -> tuple[ValueInfo, ...]:
        """What `forward` gives, or else the only method."""
        return self.methods[self._model.default_method()].outputs

    @public()
    def __call__(self, *inputs: Operand, method: str | None = None) -> tuple[Data, ...]:
        """Runs a method. The result is always a tuple of new tensors, even for one output.

        Args:
            inputs: Numbers, and tensors of any library. A tensor must be on the model's device and
                have the declared dtype, in any strides.
            method: The default is `forward`, or else the only method.
        """
        outputs = self._model.run(method, inputs)
        return tuple(convert(output, self._tensor_type) for output in outputs)

    @public()
    def profile(self, *inputs: Operand, method: str | None = None) -> list[Timing]:
        """Times each operation of a call, in their order. Fused operations count as one."""
        return [Timing(*fields) for fields in self._model.profile(method, inputs)]

    def state(self) -> tuple[Tensor, ...]:
        """Copies of the buffers that calls change. Most models have none."""
        return tuple(self._model.state())

    @public()
    def set_state(self, state: Sequence[TensorLike]) -> None:
        """Restores what `state` returned. The tensors may be on any device."""
        self._model.set_state(state)

    def reset_state(self) -> None:
        """Gives the state the values that it had when the file was loaded."""
        self._model.reset_state()

    def __repr__(self) -> str:
        return f"<Model on {self.device}: {'; '.join(map(str, self.methods.values()))}>"

    def __getstate__(self) -> dict[str, Any]:
        source, weights = self._model.files()
        # The device is kept as it was named, since "cuda" may be another GPU in another process.
        settings = {"device": self._given_device, "tensor_type": self._tensor_type}
        state = [tensor.cpu() for tensor in self.state()]
        return {"source": source, "weights": weights, "state": state, **settings}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        state = fields.pop("state")
        Model.__init__(self, **fields)
        self.set_state(state)


def _contents(file: _File) -> bytes:
    return (
        bytes(file) if isinstance(file, bytes | bytearray | memoryview) else Path(file).read_bytes()
    )


def _described(values: list[tuple[list[int], str, bool, bool]]) -> tuple[ValueInfo, ...]:
    return tuple(ValueInfo(tuple(fields[0]), *fields[1:]) for fields in values)
