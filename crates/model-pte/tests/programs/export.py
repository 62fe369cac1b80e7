"""Writes the tiny programs in `files/`, which the Rust tests run without PyTorch.

    python export.py [NAME...]

It needs the packages of `ci/requirements-models.txt`. Beside NAME.pte, and NAME.ptd if the weights
are external, is NAME.safetensors. That has PyTorch's answers to a sequence of calls, under names
like `2.forward.input.0` and `2.forward.output.0`, and the `tolerance`: the largest error allowed,
as a share of the largest magnitude in an output.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import early_formats
import safetensors.torch
import torch
from executorch import exir
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch import Tensor, nn, randn
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.export import Dim
from torch.nn import functional
from torch.utils._pytree import tree_leaves
from torchao import quantization
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

FOLDER = Path(__file__).parent / "files"


@dataclass(frozen=True)
class Case:
    model: Any
    # The name of a method, and then its arguments. Each method's first call is the one traced.
    calls: Sequence[tuple[Any, ...]]
    tolerance: float = 1e-5
    dynamic_shapes: Any = None
    partitioner: Any = None
    constant_methods: Mapping[str, Any] = field(default_factory=dict)
    # For `ExecutorchBackendConfig`.
    options: Mapping[str, Any] = field(default_factory=dict)
    serialize: Callable[[Any], bytes] = lambda lowered: bytes(lowered.buffer)


def module(buffers: Mapping[str, Tensor] | None = None, **members: Any) -> Any:
    """A module with these layers, and with these functions as its methods."""
    methods = {name: each for name, each in members.items() if not isinstance(each, nn.Module)}
    made = type("Model", (nn.Module,), methods)()
    for name in sorted(members.keys() - methods.keys()):
        made.add_module(name, members[name])
    for name, buffer in (buffers or {}).items():
        made.register_buffer(name, buffer)
    return made.eval().requires_grad_(False)


def residual() -> Case:
    def forward(self: Any, x: Tensor) -> Tensor:
        x = functional.max_pool2d(self.norm(self.first(x)).relu(), 2)
        x = x + functional.relu6(self.depthwise(x))
        return self.head(x.mean((2, 3), keepdim=True).flatten(1))

    norm = nn.BatchNorm2d(4)
    for statistic in (norm.running_mean, norm.running_var, norm.weight, norm.bias):
        statistic.data.uniform_(0.5, 1.5)
    first, depthwise = nn.Conv2d(3, 4, 3, padding=1), nn.Conv2d(4, 4, 3, padding=1, groups=4)
    layers = {"first": first, "norm": norm, "depthwise": depthwise, "head": nn.Linear(4, 5)}
    return Case(module(forward=forward, **layers), [("forward", randn(1, 3, 6, 8))])


def channels_last() -> Case:
    """Its view has no instruction, though the memory is not in the view's order."""

    def forward(self: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        planes = self.conv(x)
        return planes, planes.flatten(2).cumsum(2)

    model = module(forward=forward, conv=nn.Conv2d(3, 4, 3)).to(memory_format=torch.channels_last)
    return Case(model, [("forward", randn(1, 3, 5, 6).to(memory_format=torch.channels_last))])


def half() -> Case:
    case = residual()
    return Case(case.model.half(), [("forward", case.calls[0][1].half())], tolerance=4 * 2**-10)


def transformer() -> Case:
    def forward(self: Any, ids: Tensor, mask: Tensor) -> Tensor:
        x = self.embedding(ids)
        heads = self.projection(self.norm(x)).unflatten(-1, (3, 2, 4)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(*heads, attn_mask=mask[:, None, None])
        return x + functional.gelu(mixed.transpose(1, 2).flatten(2))

    layers = {
        "embedding": nn.Embedding(9, 8),
        "norm": nn.LayerNorm(8),
        "projection": nn.Linear(8, 24),
    }
    calls = [
        ("forward", torch.randint(9, (1, n)), torch.arange(n)[None] < n - 1) for n in (5, 3, 7)
    ]
    length = {1: Dim("length", min=2, max=8)}
    return Case(module(forward=forward, **layers), calls, dynamic_shapes=(length, length))


def state_and_cond() -> Case:
    def forward(self: Any, x: Tensor) -> Tensor:
        self.total.add_(torch.cond(x.sum() > 0, lambda v: v.tanh(), lambda v: v.cos(), (x,)))
        return self.total.view(3, 2) * 0.5

    calls = [("forward", sign * torch.rand(2, 3)) for sign in (1, -1, 1)]
    options = {"passes": [InitializedMutableBufferPass(["total"])]}
    return Case(module({"total": randn(2, 3)}, forward=forward), calls, options=options)


def cache() -> Case:
    """Its state has a name but no place in the memory plan, and is written by `index_put_`."""

    def forward(self: Any, row: Tensor, position: Tensor) -> Tensor:
        self.rows.index_put_((position,), row)
        return self.rows.cumsum(0)

    options = {
        "run_reinplace_pass": True,
        "emit_mutable_buffer_names": True,
        "memory_planning_pass": MemoryPlanningPass(alloc_mutable_buffers=False),
    }
    calls = [("forward", randn(1, 2), torch.tensor([position])) for position in (1, 0, 1)]
    return Case(module({"rows": torch.zeros(3, 2)}, forward=forward), calls, options=options)


def vulkan_state() -> Case:
    """The delegate keeps the state, so the program itself has none."""

    def forward(self: Any, x: Tensor) -> Tensor:
        self.total.add_(x)
        return self.total * x

    calls = [("forward", randn(2, 3)) for _ in range(3)]
    partitioner = VulkanPartitioner({"alias_buffer_mutations": True})
    return Case(module({"total": randn(2, 3)}, forward=forward), calls, partitioner=partitioner)


def loops() -> Case:
    def step(carry: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
        return carry * 0.5 + row, (carry - row).view(2, 2).sum(1)

    def forward(_: Any, x: Tensor, y: Tensor) -> Any:
        return scan(step, y, map_rows(lambda row, other: (row * other).sin(), x, y))

    return Case(module(forward=forward), [("forward", randn(7, 4), randn(4)) for _ in range(2)])


def methods() -> Case:
    """They share a weight and a state."""

    def add(self: Any, x: Tensor) -> Tensor:
        self.total.add_(self.linear(x))
        return x * 2

    def read(self: Any, x: Tensor) -> Tensor:
        return self.total + self.linear(x)

    model = module({"total": torch.zeros(1, 3)}, add=add, read=read, linear=nn.Linear(3, 3))
    return Case(
        model,
        [(name, randn(1, 3)) for name in ("add", "read", "add", "read")],
        constant_methods={"sizes": [7, 2.5, True], "mean": randn(2)},
        options={"memory_planning_pass": MemoryPlanningPass(share_mutable_buffers=True)},
    )


def spectrum() -> Case:
    def forward(_: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        bins = torch.fft.rfft(x)
        return torch.view_as_real(bins), torch.fft.irfft(bins * bins)

    return Case(module(forward=forward), [("forward", randn(2, 12))])


def selection() -> Case:
    """The shape of its result depends on the values of its input."""

    def forward(_: Any, x: Tensor) -> Tensor:
        return (x > 0).nonzero() * 2

    calls = [("forward", randn(8, 9) + shift) for shift in (-1, 0, -9)]
    return Case(module(forward=forward), calls, tolerance=0)


def lookup() -> Case:
    """It changes an input in place, which the exporter then adds to the outputs."""

    def forward(self: Any, ids: Tensor, scale: Tensor) -> Tensor:
        return self.table(ids) * scale.add_(1)

    calls = [("forward", torch.tensor([2, 0]), randn(3))]
    return Case(module(table=nn.Embedding(4, 3), forward=forward), calls)


def pictures() -> Case:
    """Each way in which a model takes frames, for the tests of `framestride run`."""

    def forward(_: Any, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return x * 2, x[:, :, 0, 0] > 0, x.amax((2, 3))

    clips = {"by_channel": (2, 3, 4), "by_frame": (2, 4, 3), "three_frames": (1, 3, 3)}
    doubling = dict.fromkeys(clips, lambda _, x: x * 2)
    totals = dict.fromkeys(["grey_total", "batch_total"], lambda _, x: x.sum())
    calls = [
        ("forward", randn(4, 3, 6, 8)),
        *((name, randn(*shape, 6, 8)) for name, shape in clips.items()),
        ("grey_total", torch.randint(256, (1, 6, 8, 1), dtype=torch.uint8)),
        ("batch_total", torch.rand(2, 3, 6, 8)),
    ]
    return Case(module(None, forward=forward, **doubling, **totals), calls)


def dynamic_batch() -> Case:
    model, batch = module(forward=lambda _, x: x * 2), {0: Dim("batch", max=64)}
    return Case(model, [("forward", randn(2, 3, 6, 8))], dynamic_shapes=(batch,))


def numbers() -> Case:
    """The count may vary, and the offset is built into the program."""
    model = module(forward=lambda _, x, count, offset: (x * count + offset, count + 1))
    calls = [("forward", randn(2), count, 1.0) for count in (3, 5)]
    return Case(model, calls, dynamic_shapes=(None, Dim.DYNAMIC, None))


def xnnpack(case: Case) -> Case:
    return replace(case, partitioner=XnnpackPartitioner())


def vulkan(case: Case) -> Case:
    return replace(case, partitioner=VulkanPartitioner({"require_dynamic_shapes": True}))


def int8(case: Case, is_dynamic: bool) -> Case:
    """PyTorch's simulation does not round biases, so a result may be a level away from it."""
    arguments = case.calls[0][1:]
    config = xnnpack_quantizer.get_symmetric_quantization_config(True, is_dynamic=is_dynamic)
    quantizer = xnnpack_quantizer.XNNPACKQuantizer().set_global(config)
    observed = prepare_pt2e(torch.export.export(case.model, arguments).module(), quantizer)
    observed(*arguments)
    return replace(case, model=convert_pt2e(observed), tolerance=2 / 255)


def linear() -> Case:
    model = module(forward=lambda self, x: self.linear(x), linear=nn.Linear(64, 4))
    return Case(model, [("forward", randn(1, 64))])


def four_bits() -> Case:
    """The delegate keeps its scales as bfloat16."""
    case, groups = linear(), quantization.granularity.PerGroup(32)
    config = quantization.Int8DynamicActivationIntxWeightConfig(torch.int4, groups)
    quantization.quantize_(case.model, config)
    return replace(case, tolerance=2**-8)


def early_xnnpack() -> Case:
    model = module(forward=lambda _, x, mask: early_formats.reference(x, mask))
    calls = [("forward", randn(1, 5, 6, 2), randn(4, 4))]
    return Case(model, calls, serialize=early_formats.with_xnnpack_graph)


CASES: dict[str, Callable[[], Case]] = {
    "residual": residual,
    "external": lambda: replace(residual(), options={"external_constants": True}),
    "inline-constants": lambda: replace(linear(), serialize=early_formats.without_segments),
    "channels-last": channels_last,
    "half": half,
    "transformer": transformer,
    "state-and-cond": state_and_cond,
    "cache": cache,
    "loops": loops,
    "methods": methods,
    "spectrum": spectrum,
    "selection": selection,
    "lookup": lookup,
    "pictures": pictures,
    "dynamic-batch": dynamic_batch,
    "numbers": numbers,
    "xnnpack": lambda: xnnpack(residual()),
    "xnnpack-transformer": lambda: xnnpack(transformer()),
    "xnnpack-static": lambda: xnnpack(int8(residual(), is_dynamic=False)),
    "xnnpack-dynamic": lambda: xnnpack(int8(linear(), is_dynamic=True)),
    "xnnpack-4-bits": lambda: xnnpack(four_bits()),
    "xnnpack-early": early_xnnpack,
    "vulkan": lambda: vulkan(residual()),
    "vulkan-transformer": lambda: vulkan(transformer()),
    "vulkan-state": vulkan_state,
    "vulkan-4-bits": lambda: vulkan(four_bits()),
}


def answers(case: Case) -> dict[str, Tensor]:
    model = copy.deepcopy(case.model)  # The calls must not advance the state that is exported.
    calls = [
        (name, given, getattr(model, name)(*copy.deepcopy(given))) for name, *given in case.calls
    ]
    calls += [(name, [], value) for name, value in case.constant_methods.items()]
    named = {"tolerance": torch.tensor(case.tolerance, dtype=torch.float64)}
    for number, (name, inputs, outputs) in enumerate(calls):
        for side, values in (("input", inputs), ("output", tree_leaves(outputs))):
            for position, value in enumerate(values):
                tensor = torch.as_tensor(
                    value, dtype=torch.float64 if type(value) is float else None
                )
                copied = tensor.clone(memory_format=torch.contiguous_format)
                named[f"{number}.{name}.{side}.{position}"] = copied
    return named


def lower(case: Case) -> Any:
    traced = {}
    for name, *arguments in reversed(case.calls):
        model = copy.copy(case.model)
        if name != "forward":
            model.forward = getattr(model, name)
        traced[name] = (model, tuple(arguments))
    edge = exir.to_edge_transform_and_lower(
        {n: torch.export.export(*t, dynamic_shapes=case.dynamic_shapes) for n, t in traced.items()},
        partitioner=[case.partitioner] if case.partitioner else [],
        constant_methods=dict(case.constant_methods),
        # The verifier refuses complex numbers, though the runtime has kernels for them.
        compile_config=exir.EdgeCompileConfig(_check_ir_validity=False),
    )
    return edge.to_executorch(exir.ExecutorchBackendConfig(**case.options))


def export(name: str) -> None:
    torch.manual_seed(0)
    case = CASES[name]()
    (FOLDER / f"{name}.safetensors").write_bytes(safetensors.torch.save(answers(case)))
    lowered = lower(case)
    (FOLDER / f"{name}.pte").write_bytes(case.serialize(lowered))
    if case.options.get("external_constants"):
        lowered.write_tensor_data_to_file(str(FOLDER))
        (FOLDER / "_default_external_constant.ptd").rename(FOLDER / f"{name}.ptd")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with torch.no_grad():
        for chosen in sys.argv[1:] or CASES:
            export(chosen)
