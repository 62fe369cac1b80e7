"""What the runner and the parts share. It imports only the standard library."""

import importlib
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypedDict

FOLDER = Path(__file__).resolve().parent.parent
PROGRAM = [sys.executable, "-m", "framestride"]
SKIPPED_STATUS = 77
MAX_QUOTED_LINES = 40


class Device(TypedDict):
    name: str
    description: str
    kind: str


class Skipped(Exception):
    """Says what a part needs and the machine lacks."""


def first_of_each_backend(devices: list[Device]) -> list[Device]:
    firsts: dict[str, Device] = {}
    for device in devices:
        firsts.setdefault(device["name"].split(":")[0], device)
    return list(firsts.values())


def first_of(devices: list[Device], *backends: str) -> Device:
    for device in devices:
        if device["name"].startswith(backends):
            return device
    raise Skipped(f"it needs a {' or '.join(backends)} device")


def import_torch() -> Any:
    try:
        return importlib.import_module("torch")
    except ImportError:
        raise Skipped("PyTorch is not installed") from None


def row(cells: Iterable[object]) -> str:
    texts = (" ".join(str(cell).split()).replace("|", "\\|") for cell in cells)
    return f"| {' | '.join(texts)} |"


def table(header: Sequence[str], rows: Iterable[Iterable[object]] = ()) -> str:
    return "\n".join(map(row, [header, ["---"] * len(header), *rows]))


def code_block(text: str) -> str:
    """A Markdown code block. Long text is cut to its start, with the first error, and its end."""
    lines, half = text.strip().splitlines(), MAX_QUOTED_LINES // 2
    if len(lines) > MAX_QUOTED_LINES:
        lines[half:-half] = ["…"]
    return "\n".join(["````", *lines, "````"])
