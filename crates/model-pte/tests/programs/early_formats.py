"""Files that the exporter no longer writes, put together from its schemas."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

import executorch
import torch
from executorch.exir import schema
from executorch.exir._serialize._flatbuffer import _flatc_compile
from executorch.exir._serialize._flatbuffer_program import _program_to_flatbuffer
from torch import Tensor
from torch.nn import functional

FILTER = torch.arange(24.0).sin().view(2, 2, 3, 2)  # (outputs, height, width, inputs)
SCALE = torch.tensor([0.5, 0.25])
NO_VALUE = 2**32 - 1


def without_segments(lowered: Any) -> bytes:
    """The program with no header, and with its constants and delegates in the flatbuffer."""
    return bytes(_program_to_flatbuffer(lowered.executorch_program).data)


def reference(image: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """What `graph` computes. The exporter writes neither its uneven padding nor its last nodes."""
    planes = functional.pad(image.permute(0, 3, 1, 2), (2, 1, 0, 1))
    planes = functional.conv2d(planes, FILTER.permute(0, 3, 1, 2)).clamp(-2, 3)
    sums, counts = (
        functional.avg_pool2d(functional.pad(x, (0, 1, 1, 0)), 2)
        for x in (planes, torch.ones_like(planes))
    )
    planes = functional.conv_transpose2d(sums / counts, FILTER.permute(3, 0, 1, 2))[..., 1:, :-2]
    x = functional.elu(planes.permute(0, 2, 3, 1), 0.5).square()
    mixed = ((x * SCALE) @ x.transpose(2, 3) + mask).softmax(-1) @ x
    return tuple(mixed.max(2, keepdim=True))


def graph() -> dict[str, Any]:
    def value(shape: list[int], **fields: int) -> dict[str, Any]:
        return {"datatype": "xnn_datatype_fp32", "dims": shape, "external_id": NO_VALUE, **fields}

    def node(kind: str, **fields: Any) -> dict[str, Any]:
        return {"xnode_union_type": kind, "xnode_union": fields}

    def both(**sizes: int) -> dict[str, int]:
        return {f"{name}_{axis}": n for name, n in sizes.items() for axis in ("height", "width")}

    values = [
        value([1, 5, 6, 2], external_id=0, flags=1),
        value([4, 4], external_id=1, flags=1),
        value([1, 3, 1, 2], external_id=2, flags=2),
        value([1, 3, 1, 2], external_id=3, flags=2),
        value([2, 2, 3, 2], constant_buffer_idx=1),
        value([2], constant_buffer_idx=2),
        value([1, 5, 7, 2]),
        *(value([1, 3, 4, 2]) for _ in range(5)),
    ]
    convolution = {
        "groups": 1,
        "filter_id": 4,
        "bias_id": NO_VALUE,
        **both(subsampling=1, dilation=1),
    }
    padding = {"padding_left": 2, "padding_right": 1, "padding_bottom": 1}
    clamp = {"output_min_max": {"output_min": -2, "output_max": 3}}
    top, pool = {"padding_top": 1}, both(pooling=2, stride=2)
    operands = {"query_id": 9, "key_id": 9, "value_id": 9, "scale_id": 5, "mask_id": 1}
    results = {"output_value_id": 2, "output_index_id": 3}
    nodes = [
        node("XNNConv2d", input1_id=0, output_id=6, **padding, **convolution) | clamp,
        node("XNNAvgPooling2d", input_id=6, output_id=7, padding_right=1, **top, **pool),
        node("XNNConvTranspose2d", input1_id=7, output_id=8, padding_right=2, **top, **convolution),
        node("XNNELU", input_id=8, output_id=11, alpha=0.5),
        node("XNNSquare", input_id=11, output_id=9),
        node("XNNScaledDotProductAttention", output_id=10, **operands),
        node("XNNArgMaxPooling2d", input_id=10, pooling_height=1, pooling_width=4, **results),
    ]
    return {
        "xnodes": nodes,
        "xvalues": [
            {"xvalue_union_type": "XNNTensorValue", "xvalue_union": each | {"id_out": number}}
            for number, each in enumerate(values)
        ],
        "input_ids": [0, 1],
        "output_ids": [2, 3],
        "constant_buffer": [
            {"storage": list(weight.numpy().tobytes())} for weight in (torch.ones(0), FILTER, SCALE)
        ],
    }


def with_xnnpack_graph(lowered: Any) -> bytes:
    """Replaces the instructions by one call of `graph`, in version XN00 with no header."""
    definition = Path(executorch.__path__[0]) / "backends/xnnpack/serialization/runtime_schema.fbs"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "graph.json").write_text(json.dumps(graph()))
        _flatc_compile(folder, str(definition), f"{folder}/graph.json")
        payload = Path(folder, "graph.bin").read_bytes()
    program = lowered.executorch_program
    (plan,) = program.execution_plan
    plan.values = [plan.values[position] for position in plan.inputs + plan.outputs]
    plan.inputs, plan.outputs, plan.operators = [0, 1], [2, 3], []
    inline = schema.BackendDelegateDataReference(schema.DataLocation.INLINE, 0)
    plan.delegates = [schema.BackendDelegate("XnnpackBackend", inline, [])]
    plan.chains[0].instructions = [schema.Instruction(schema.DelegateCall(0, [0, 1, 2, 3]))]
    program.backend_delegate_data = [schema.BackendDelegateInlineData(payload)]
    program.constant_buffer = []
    return without_segments(lowered)
