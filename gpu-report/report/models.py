"""Whole models at batch 1, beside PyTorch's eager mode."""

import importlib
import json
import zipfile
from typing import Any

import framestride as fs
import numpy as np

from .common import FOLDER, Device, first_of_each_backend
from .timing import Comparison
from .weights import image, weight

MODELS = ["resnet-18", "dinov2-small"]
# An emulator would take minutes for those, so it runs one block of each, on a few pixels.
TOYS = ["resnet-toy", "dinov2-toy"]
# PyTorch's own result is only checked to come from the same network, since its fast convolutions
# may be less exact than ours.
MAX_PEER_DIFFERENCE = 1e-3


def load(name: str, device: str) -> tuple[fs.Model[fs.Tensor], Any]:
    """The model, and its output in float64. `models/export_networks.py` describes the archive."""
    with zipfile.ZipFile(FOLDER / "models" / f"{name}.zip") as archive:
        program, header = archive.read("program.pte"), archive.read("header.ptd")
        facts = json.loads(archive.read("facts.json"))
    weights = bytearray(header.ljust(facts["bytes"], b"\0"))
    for key, (offset, shape) in facts["weights"].items():
        values = weight(key, shape).tobytes()
        weights[offset : offset + len(values)] = values
    return fs.Model(program, device=device, weights=bytes(weights)), np.array(facts["output"])


def compare(table: Comparison, name: str) -> None:
    model, exact = load(name, table.device)
    pixels = image(model.inputs[0].shape)
    ours, torch = fs.from_dlpack(pixels).to(table.device), table.torch
    if torch:
        network = importlib.import_module("report.networks").build(name).to(table.peer_device)
        theirs = torch.from_numpy(pixels).to(table.peer_device)

    def eager() -> Any:
        with torch.inference_mode():
            return network(theirs)

    if torch:
        distance = np.linalg.norm(eager().cpu().numpy() - exact) / np.linalg.norm(exact)
        if not distance <= MAX_PEER_DIFFERENCE:
            raise RuntimeError(f"{name} in networks.py is not the network that was exported")
    label = f"{name}, float32, {'x'.join(map(str, pixels.shape))}"
    table.add_with_answer(label, lambda: model(ours)[0], eager, exact)


def run(devices: list[Device], _seconds: float) -> bool:
    passed = True
    for device in first_of_each_backend(devices):
        table = Comparison(device)
        for name in TOYS if table.is_emulator else MODELS:
            compare(table, name)
        passed &= table.passed
    return passed
