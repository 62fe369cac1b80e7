"""Every operator against PyTorch. `harness.py` says how to add a case."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import executorch
import framestride as fs
import instructions
import pytest
import torch
from harness import GROUPS, Case, describe
from programs import Program, build, programs_of
from torch import Tensor

# What framestride raises for a model that it cannot run. A panic is none of these.
ERRORS = (ValueError, TypeError, IndexError, RuntimeError, MemoryError, OSError)

RANDOM_OR_TRAINING = {
    "aten::convolution_backward.out",
    "aten::max_pool2d_with_indices_backward.grad_input",
    "aten::native_dropout.out",
    "aten::rand.out",
    "aten::randn.out",
}


@pytest.fixture(params=["cpu", "vulkan"])
def device(request: pytest.FixtureRequest) -> str:
    try:
        fs.zeros(1, device=request.param)
    except RuntimeError as absent:
        if request.param in os.environ.get("FRAMESTRIDE_EXPECT_DEVICES", "").split(","):
            raise
        pytest.skip(str(absent))
    return str(request.param)


def run(model: fs.Model, inputs: Sequence[Tensor], device: str) -> list[Tensor]:
    outputs = model(*(fs.from_dlpack(tensor).to(device) for tensor in inputs))
    return [torch.from_dlpack(output.to("cpu")) for output in outputs]


def difference(case: Case, actual: Tensor, expected: Tensor) -> str | None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype} {actual.shape}, expected {expected.dtype} {expected.shape}"
    if expected.is_complex():
        actual, expected = torch.view_as_real(actual), torch.view_as_real(expected.resolve_conj())
    if expected.is_floating_point():
        default = 1 if expected.element_size() == 2 else 8
        roundings = default if case.roundings is None else case.roundings
        relative = roundings * torch.finfo(expected.dtype).eps
        actual, expected = actual.double(), expected.double()
        is_right = actual.isclose(expected, relative, relative * case.magnitude, equal_nan=True)
    else:
        is_right = actual == expected
    if is_right.all():
        return None
    places, wrong = (~is_right).nonzero()[:3].tolist(), ~is_right
    return f"at {places}: {actual[wrong][:3].tolist()}, expected {expected[wrong][:3].tolist()}"


def faults(program: Program, device: str) -> Iterator[str]:
    first = program.cases[0]
    later_calls = (first.options or {}).get("later_calls", [])
    try:
        model = fs.Model(program.file, device=device)
        calls = [run(model, inputs, device) for inputs in [program.inputs, *later_calls]]
    except ERRORS as error:
        # One case stops the whole program, so halving finds it.
        if half := len(program.cases) // 2:
            found = [
                fault
                for cases in (program.cases[:half], program.cases[half:])
                for fault in faults(build(cases), device)
            ]
            yield from found or [f"{first.name} and those after it, only together: {error}"]
        elif first.refusal is None or first.refusal not in str(error):
            yield f"{first.name}: {error}"
        return
    if first.refusal:
        yield f"{first.name}: it was not refused"
        return
    for arguments, outputs in zip([None, *later_calls], calls, strict=True):
        expected = [(case, result) for case in program.cases for result in case.expected(arguments)]
        for (case, result), output in zip(expected, outputs, strict=True):
            if fault := difference(case, output, result):
                yield f"{case.name}: {fault}"


@pytest.mark.parametrize("group", GROUPS)
def test_results_are_those_of_pytorch(group: str, device: str) -> None:
    programs = programs_of(group)
    assert programs, "the group has no cases"
    if found := [fault for program in programs for fault in faults(program, device)]:
        pytest.fail("\n".join(found), pytrace=False)


def wrong_values(value: Any) -> list[Any]:
    extremes = [-(2**63), -1, 0, 2**31, 2**63 - 1]
    match value:
        case bool():
            return [not value]
        case int():
            return extremes
        case float():
            return [-1.0, 0.0, 1e300]
        case Tensor():
            emptied = value.new_zeros([*value.shape[:-1], 0])
            return [value.new_zeros([]), emptied, value.new_zeros([1] * 16), value != 0]
        case [] | [int(), *_]:
            return [[], [1] * 17, *([each] * max(len(value), 1) for each in extremes)]
        case None:
            return []
    return [[]]


def test_a_wrong_argument_gives_an_error_or_a_result_and_never_a_panic() -> None:
    examples: dict[str, Case] = {}
    for case in (case for cases in GROUPS.values() for case in cases()):
        if case.operator is not None and not case.refusal:
            examples.setdefault(instructions.spelling(case)[0], case)
    panics = []
    for name, case in examples.items():
        arguments, results = instructions.spelling(case)[1], case.results()
        for position, argument in enumerate(arguments):
            for wrong in wrong_values(argument):
                changed = [*arguments[:position], wrong, *arguments[position + 1 :]]
                writer = instructions.Writer()
                writer.call(name, changed, results)
                file, inputs = writer.finish()
                try:
                    with contextlib.suppress(*ERRORS):
                        run(fs.Model(file), inputs, "cpu")
                except BaseException as panic:
                    if "Panic" not in type(panic).__name__:
                        raise
                    panics.append(f"{name}{describe(changed)}: {panic}")
    assert not panics, "\n".join(panics)


def qualified(name: str) -> str:
    return name if "::" in name else f"aten::{name}"


def exercised() -> set[str]:
    programs = (program for group in GROUPS for program in programs_of(group))
    return {name for each in programs if not each.cases[0].refusal for name in each.operators}


def test_every_row_of_the_table_is_exercised() -> None:
    # A test of the crate checks that the manual lists exactly the table.
    manual = (Path(__file__).parents[4] / "docs/operators.md").read_text().partition("\n## ")[0]
    cells = re.findall(r"^\|[^|]*\|([^|]*)\|", manual, re.MULTILINE)
    rows = {qualified(name) for name in re.findall(r"`([^`]+)`", "".join(cells))}
    assert len(rows) > 150
    missed = rows - {name.partition(".")[0] for name in exercised()}
    assert not missed, " ".join(sorted(missed))


@pytest.mark.parametrize(
    "listing", ["portable/functions.yaml", "portable/custom_ops.yaml", "quantized/quantized.yaml"]
)
def test_every_overload_that_executorch_lists_is_exercised(listing: str) -> None:
    text = (Path(executorch.__path__[0]) / "kernels" / listing).read_text()
    listed = set(map(qualified, re.findall(r"^- (?:op|func): ([\w:.]+)", text, re.MULTILINE)))
    assert listed
    missed = listed - RANDOM_OR_TRAINING - exercised()
    assert not missed, " ".join(sorted(missed))
