"""Programs that have one instruction for each case, written with ExecuTorch's own serialiser.

The exporter rewrites many overloads into others, so it cannot test them all.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import torch
from executorch.exir import schema
from executorch.exir._serialize._program import PTEFile, serialize_pte_binary
from executorch.exir.tensor import layout_enum, memory_format_enum, scalar_type_enum
from harness import Case
from torch import Tensor

# An `out` overload may take these from its `out` tensor instead.
TENSOR_OPTIONS = {"dtype", "layout", "device", "pin_memory"}


def out_schema(operator: Any) -> Any:
    """The schema of the overload that has the same arguments, and `out` ones."""

    def inputs(overload: Any, without: Collection[str] = ()) -> list[str]:
        arguments = overload._schema.arguments
        return [str(a.type) for a in arguments if not a.is_out and a.name not in without]

    packet = operator.overloadpacket
    overloads = [getattr(packet, name) for name in packet.overloads()]
    return next(
        overload._schema
        for without in ((), TENSOR_OPTIONS)
        for overload in overloads
        if any(a.is_out for a in overload._schema.arguments)
        and inputs(overload) == inputs(operator, without)
    )


def spelling(case: Case) -> tuple[str, list[Any]]:
    """The operator's name in a file, and its arguments other than `out`."""
    if isinstance(case.operator, str):
        return case.operator, list(case.arguments)
    functional = case.operator._schema
    written = functional if functional.name.endswith("_") else out_schema(case.operator)
    given = dict(zip((a.name for a in functional.arguments), case.arguments, strict=False))
    given |= case.keywords
    arguments = [given.get(a.name, a.default_value) for a in written.arguments if not a.is_out]
    return f"{written.name}.{written.overload_name}".removesuffix("."), arguments


class Writer:
    def __init__(self) -> None:
        self.values: list[schema.EValue] = []
        self.inputs: dict[int, Tensor] = {}
        self.outputs: list[int] = []
        self.operators: list[schema.Operator] = []
        self.instructions: list[schema.Instruction] = []
        self.planned_bytes = 0

    def add(self, value: Any) -> int:
        self.values.append(schema.EValue(value))
        return len(self.values) - 1

    def tensor(self, like: Tensor) -> int:
        place = schema.AllocationDetails(1, self.planned_bytes, 0)
        self.planned_bytes += 16 * (like.numel() + 1)
        return self.add(
            schema.Tensor(
                scalar_type=scalar_type_enum(like.dtype),
                storage_offset=0,
                sizes=list(like.shape),
                dim_order=list(like.dim_order()),
                requires_grad=False,
                layout=0,
                data_buffer_idx=0,
                allocation_info=place,
                shape_dynamism=schema.TensorShapeDynamism.STATIC,
            )
        )

    def argument(self, value: Any) -> int:
        match value:
            case Tensor():
                slot = self.tensor(value)
                self.inputs[slot] = value
                return slot
            case None:
                return self.add(schema.Null())
            case bool():
                return self.add(schema.Bool(value))
            case int():
                return self.add(schema.Int(value))
            case float():
                return self.add(schema.Double(value))
            case str():
                return self.add(schema.String(value))
            case torch.dtype():
                return self.argument(int(scalar_type_enum(value)))
            case torch.memory_format():
                return self.argument(memory_format_enum(value))
            case torch.layout():
                return self.argument(layout_enum(value))
            case [float(), *_]:
                return self.add(schema.DoubleList(list(value)))
            case [bool(), *_]:
                return self.add(schema.BoolList(list(value)))
            case [] | [int(), *_]:
                return self.add(schema.IntList([self.argument(item) for item in value]))
        slots = [-1 if item is None else self.argument(item) for item in value]
        return self.add((schema.OptionalTensorList if -1 in slots else schema.TensorList)(slots))

    def call(self, spelled: str, arguments: Sequence[Any], results: Any) -> None:
        name, _, overload = spelled.partition(".")
        operands = [self.argument(argument) for argument in arguments]
        # The `out` arguments follow, and then what is returned.
        if isinstance(results, Tensor) and name.endswith("_"):
            slots = [self.tensor(results)]
            operands += slots
        elif isinstance(results, Tensor):
            slots = [self.tensor(results)]
            operands += slots * 2
        elif isinstance(results, list | tuple):
            slots = [self.tensor(result) for result in results]
            operands += [self.add(schema.TensorList(slots))] if isinstance(results, list) else slots
            operands.append(self.add(schema.TensorList(slots)))
        else:
            slots = [self.argument(type(results)())]
            operands += slots
        self.outputs += slots
        self.operators.append(schema.Operator(name, overload))
        kernel = schema.KernelCall(len(self.operators) - 1, operands)
        self.instructions.append(schema.Instruction(kernel))

    def finish(self) -> tuple[bytes, list[Tensor]]:
        """The file, and the inputs to run it on."""
        inputs = list(self.inputs)
        plan = schema.ExecutionPlan(
            name="forward",
            container_meta_type=schema.ContainerMetadata("", ""),
            values=self.values,
            inputs=inputs,
            outputs=self.outputs,
            chains=[schema.Chain(inputs, self.outputs, self.instructions, None)],
            operators=self.operators,
            delegates=[],
            non_const_buffer_sizes=[0, self.planned_bytes],
        )
        no_constants = [schema.Buffer(b"")]
        program = schema.Program(0, [plan], no_constants, [], [], schema.SubsegmentOffsets(0, []))
        return bytes(serialize_pte_binary(PTEFile(program))), list(self.inputs.values())


def write(cases: Sequence[Case]) -> tuple[bytes, list[Tensor]]:
    writer = Writer()
    for case in cases:
        writer.call(*spelling(case), case.results())
    return writer.finish()
