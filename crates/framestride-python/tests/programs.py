"""The tiny exported programs of the crate `model-pte`, and PyTorch's answers for them."""

from pathlib import Path

import framestride as fs
import numpy as np

FOLDER = Path(__file__).parents[2] / "model-pte/tests/programs/files"


def load(name, **options):
    return fs.Model(FOLDER / f"{name}.pte", **options)


def recorded(name, call, side):
    """The inputs or the outputs of one of the calls that were recorded with a program."""
    named = fs.load_safetensors(FOLDER / f"{name}.safetensors")
    keys = [key for key in sorted(named) if key.startswith(f"{call}.") and f".{side}." in key]
    return [named[key] for key in keys]


def check_call(model, name, call=0, **keywords):
    inputs = [x.to(model.device) for x in recorded(name, call, "input")]
    outputs = model(*inputs, **keywords)
    assert type(outputs) is tuple and outputs
    for ours, expected in zip(outputs, recorded(name, call, "output"), strict=True):
        assert ours.device == model.device
        np.testing.assert_allclose(ours.cpu().numpy(), expected.numpy(), 1e-5, 1e-5, strict=True)
