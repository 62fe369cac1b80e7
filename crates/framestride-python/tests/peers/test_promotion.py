"""The dtypes and the values of results, against PyTorch's."""

import itertools
import operator

import framestride as fs
import pytest
import torch

NAMES = "bool uint8 int8 uint16 int16 int32 int64 float16 bfloat16 float32 float64"
DTYPES = [getattr(torch, name) for name in f"{NAMES} complex32 complex64 complex128".split()]
TENSORS = [torch.tensor(values).to(dtype) for values in ([1, 2, 7], 3) for dtype in DTYPES]
OPERANDS = [*TENSORS, True, 5, 2.5, 1 + 2j]
PAIRS = [pair for pair in itertools.product(OPERANDS, repeat=2) if any(map(torch.is_tensor, pair))]
OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor eq ne lt le gt ge"
OF_COMPLEX = "add", "sub", "mul", "truediv", "eq", "ne", "neg", "abs", "conj", "angle"
UNARY = "neg abs sign relu floor ceil round reciprocal isnan sqrt rsqrt exp log sin cos tanh erf"
UNARY += " trunc expm1 log1p tan atan sinh cosh asinh acosh"


def ours(operand):
    return fs.from_dlpack(operand.clone()) if torch.is_tensor(operand) else operand


def compare(own, theirs, cases, *, takes_complex=True):
    """Wherever PyTorch has an answer, ours must be the same."""
    compared = 0
    for case in cases:
        if not takes_complex and any(torch.as_tensor(each).is_complex() for each in case):
            continue
        try:
            expected = theirs(*(each.clone() if torch.is_tensor(each) else each for each in case))
        except (RuntimeError, TypeError):
            continue
        if expected.dtype == torch.bcomplex32:
            expected = expected.to(torch.complex64)
        actual = torch.from_dlpack(own(*map(ours, case)))
        torch.testing.assert_close(actual, expected.resolve_conj(), msg=f"{case}: {{}}".format)
        compared += 1
    assert compared >= 5


def test_the_dtype_of_every_pair_is_result_type():
    compared = 0
    for a, b in PAIRS:
        try:
            expected = torch.result_type(a, b)
        except RuntimeError:
            assert torch.uint16 in (getattr(a, "dtype", None), getattr(b, "dtype", None))
            continue
        # We have no complex numbers of bfloat16.
        expected = torch.complex64 if expected == torch.bcomplex32 else expected
        assert f"torch.{fs.mul(ours(a), ours(b)).dtype}" == str(expected), (a, b)
        compared += 1
    assert compared > 900


@pytest.mark.parametrize("name", OPERATORS.split())
def test_an_operator(name):
    function = getattr(operator, name)
    compare(function, function, PAIRS, takes_complex=name in OF_COMPLEX)


@pytest.mark.parametrize("name", ["iadd", "imul", "itruediv"])
def test_an_operator_in_place(name):
    function = getattr(operator, name)
    compare(function, function, itertools.product(TENSORS[: len(DTYPES)], OPERANDS))


@pytest.mark.parametrize("name", ["minimum", "maximum", "atan2", "fmod"])
def test_a_function_of_two(name):
    compare(getattr(fs, name), getattr(torch, name), PAIRS, takes_complex=False)


@pytest.mark.parametrize("name", [*UNARY.split(), "sigmoid", "conj", "angle"])
def test_a_function_of_one(name):
    takes_complex = name in OF_COMPLEX
    compare(getattr(fs, name), getattr(torch, name), zip(TENSORS), takes_complex=takes_complex)


def test_choices_and_joins():
    condition = torch.tensor([True, False, True])
    compare(fs.where, torch.where, itertools.product([condition], OPERANDS, OPERANDS))
    rows = list(itertools.product(TENSORS[: len(DTYPES)], repeat=2))
    compare(lambda *parts: fs.concat(parts), lambda *parts: torch.cat(parts), rows)
    compare(lambda *parts: fs.stack(parts), lambda *parts: torch.stack(parts), rows)
    bounds = itertools.product(TENSORS, [2, 1.5], [5, 4.5])
    compare(fs.clamp, torch.clamp, bounds, takes_complex=False)
