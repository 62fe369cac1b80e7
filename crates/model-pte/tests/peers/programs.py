"""Packing the cases of every group into programs."""

from __future__ import annotations

import importlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import instructions
import torch
from executorch import exir
from harness import GROUPS, Case
from torch import Tensor
from torch.utils._pytree import tree_leaves

CASES_IN_A_PROGRAM = 64

for path in sorted(Path(__file__).parent.glob("cases_*.py")):
    importlib.import_module(path.stem)


@dataclass(frozen=True)
class Program:
    cases: Sequence[Case]
    file: bytes
    inputs: Sequence[Tensor]
    # Such as "aten::add.out". Those in a Vulkan delegate have no overload.
    operators: set[str]


class Together(torch.nn.Module):
    """Takes the inputs of all the cases, and returns all their results."""

    def __init__(self, cases: Sequence[Case]) -> None:
        super().__init__()
        self.cases = cases
        modules = (case.reference for case in cases if isinstance(case.reference, torch.nn.Module))
        self.parts = torch.nn.ModuleList(modules)

    def forward(self, *inputs: Tensor) -> tuple[Any, ...]:
        rest = iter(inputs)
        results = [case.reference(*(next(rest) for _ in case.arguments)) for case in self.cases]
        return tuple(tree_leaves(results))


def export(cases: Sequence[Case]) -> Program:
    options = cases[0].options or {}
    # The tracer would take a tensor that is given twice for one input.
    inputs = tuple(tensor.clone() for case in cases for tensor in case.arguments)
    shapes = {"inputs": tuple(options["dynamic_shapes"])} if "dynamic_shapes" in options else None
    with torch.no_grad():
        traced = torch.export.export(Together(cases), inputs, dynamic_shapes=shapes)
    # The verifier refuses some dtypes that PyTorch and the runtime both accept.
    config = exir.EdgeCompileConfig(
        _check_ir_validity=False, preserve_ops=list(options.get("preserve_ops", []))
    )
    partitioners = [options["partitioner"]] if "partitioner" in options else []
    edge = exir.to_edge_transform_and_lower(traced, partitioner=partitioners, compile_config=config)
    lowered = edge.to_executorch()
    (plan,) = lowered.executorch_program.execution_plan
    operators = {f"{each.name}.{each.overload}".removesuffix(".") for each in plan.operators}
    if any(delegate.id == "VulkanBackend" for delegate in plan.delegates):
        spelled = re.findall(rb"\0([a-z_]+)\.(\w+)\.\w+\0", lowered.buffer)
        operators |= {f"{space.decode()}::{name.decode()}" for space, name in spelled}
    return Program(cases, lowered.buffer, inputs, operators)


def build(cases: Sequence[Case]) -> Program:
    """The cases are all instructions, or all exported."""
    if cases[0].operator is None:
        return export(cases)
    operators = {instructions.spelling(case)[0] for case in cases}
    return Program(cases, *instructions.write(cases), operators)


@cache
def programs_of(group: str) -> list[Program]:
    cases = GROUPS[group]()
    batches = [[case] for case in cases if case.options is not None or case.refusal]
    shared = [case for case in cases if case.options is None and not case.refusal]
    for is_exported in (False, True):
        alike = [case for case in shared if (case.operator is None) == is_exported]
        starts = range(0, len(alike), CASES_IN_A_PROGRAM)
        batches += [alike[start : start + CASES_IN_A_PROGRAM] for start in starts]
    return [build(batch) for batch in batches]
