"""NVDEC's frames against the CPU's. One kernel converts both, so they must agree."""

from pathlib import Path
from typing import Literal

import framestride as fs
import numpy as np

from .common import FOLDER, Device, Skipped, first_of, row, table

# NVDEC is the default for these codecs, so it must notice all the damage that the CPU does.
DAMAGED_CLIPS = ["h264-cropped.mkv", "hevc-10-bit.mp4"]
DAMAGED_COPIES = 12
DAMAGED_BYTES = 64


def compare(clip: Path, device: str) -> tuple[bool, str | None]:
    """Whether the frames are equal, and the reason for any fallback to the CPU."""
    hardware = fs.VideoDecoder(clip, device=device, dtype="float32", nvdec="always")
    software = fs.VideoDecoder(clip, device=device, dtype="float32", nvdec=False)
    count = len(software)
    shuffled = np.random.default_rng(0).integers(0, count, 12).tolist()
    is_equal = True
    for indices in [list(range(min(count, 24))), shuffled, [count - 1], [0]]:
        ours, expected = (one.get_frames_at(indices).data for one in (hardware, software))
        is_equal &= fs.max(fs.abs(ours - expected)).item() == 0
    return is_equal, hardware.cpu_fallback


def refused_frames(file: bytes, device: str, nvdec: Literal["always", False]) -> set[int]:
    try:
        video = fs.VideoDecoder(file, device=device, nvdec=nvdec, allow_truncated=True)
    except ValueError:
        return set()
    refused = set()
    for index in range(0, len(video), 4):
        try:
            video.get_frame_at(index)
        except ValueError:
            refused.add(index)
    return refused


def compare_damage(clip: Path, device: str) -> bool:
    random, whole = np.random.default_rng(0), clip.read_bytes()
    noticed = missed = 0
    for number in range(DAMAGED_COPIES):
        file, at = bytearray(whole), int(random.integers(len(whole) // 8, len(whole) * 7 // 8))
        junk = random.bytes(DAMAGED_BYTES) if number % 2 else bytes(DAMAGED_BYTES)
        file[at : at + DAMAGED_BYTES] = junk
        by_cpu = refused_frames(bytes(file), device, False)
        noticed += bool(by_cpu)
        missed += bool(by_cpu - refused_frames(bytes(file), device, "always"))
    print(row([clip.name, DAMAGED_COPIES, noticed, f"{missed}{' FAILED' if missed else ''}"]))
    return missed == 0


def run(devices: list[Device], _seconds: float) -> bool:
    device, passed, used_nvdec = first_of(devices, "cuda"), True, False
    if device["kind"] == "emulator":
        raise Skipped("the simulated driver decodes nothing")
    print(table([f"Clip, on {device['name']}", "Frames", "Decoded by"]))
    for clip in sorted((FOLDER / "clips").iterdir()):
        try:
            is_equal, fallback = compare(clip, device["name"])
        except (ValueError, RuntimeError, MemoryError) as error:
            print(row([clip.name, f"FAILED: {error}", ""]))
            passed = False
            continue
        decoder = f"the CPU: {fallback}" if fallback else "NVDEC"
        print(row([clip.name, "equal" if is_equal else "FAILED: they differ", decoder]))
        passed &= is_equal
        used_nvdec |= fallback is None
    if passed and not used_nvdec:
        raise Skipped("NVDEC took none of the clips; the table says why")
    print(
        "\n" + table(["Clip", "Damaged copies", "Refused by the CPU", "Of those, passed by NVDEC"])
    )
    for name in DAMAGED_CLIPS:
        passed &= compare_damage(FOLDER / "clips" / name, device["name"])
    return passed
