"""Installs the wheel, runs each part within its time limit, and writes the report."""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

from .common import FOLDER, SKIPPED_STATUS, Device, code_block, table


@dataclass(frozen=True)
class Part:
    """The module of this name has a function `run(devices, seconds)`, which prints Markdown."""

    name: str
    title: str
    seconds: int


# The limits add up to less than nine minutes.
PARTS = [
    Part("conformance", "Conformance cases", 140),
    Part("sanitizer", "Conformance cases under compute-sanitizer", 100),
    Part("dlpack", "DLPack with PyTorch", 35),
    Part("nvdec", "NVDEC against the CPU's frames", 35),
    Part("fft", "Speed of FFTs", 50),
    Part("operations", "Speed of copies and operations", 60),
    Part("models", "Speed of whole models", 40),
    Part("video", "Speed of video", 50),
]
MACHINE = Part("machine", "The machine", 25)


@dataclass(frozen=True)
class Outcome:
    verdict: str
    text: str
    seconds: float


def parse_arguments() -> argparse.Namespace:
    names = [part.name for part in PARTS]
    parser = argparse.ArgumentParser(
        prog="run", description="Tests and times framestride, and writes a report in Markdown."
    )
    parser.add_argument(
        "device",
        nargs="?",
        help="cpu, vulkan, cuda or hip, with :N for an ordinal (default: every GPU)",
    )
    parser.add_argument(
        "--parts", nargs="+", choices=names, default=names, metavar="PART", help=", ".join(names)
    )
    parser.add_argument("--cases", default="", metavar="WORD", help="only the cases with this word")
    parser.add_argument("-o", "--output", type=Path, default=Path("report.md"), metavar="FILE")
    return parser.parse_args()


def install(folder: Path) -> dict[str, str]:
    """Unpacks the wheel, which needs no pip. Returns the variables that make a child use it."""
    wheel = next(FOLDER.glob("framestride-*.whl"), None)
    if wheel is None:
        sys.exit(f"run: {FOLDER} has no wheel; `cargo xtask gpu-report` makes the whole folder")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "packages")
    paths = [str(folder / "packages"), str(FOLDER), os.environ.get("PYTHONPATH", "")]
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUTF8": "1",
        "FRAMESTRIDE_CACHE_DIR": str(folder / "kernels"),
    }


def run_part(part: Part, devices: list[Device], folder: Path, variables: dict[str, str]) -> Outcome:
    """Whatever the part printed before a crash or its time limit is kept."""
    start = time.monotonic()
    command = [sys.executable, "-u", "-m", "report.part", part.name, str(part.seconds)]
    printed, errors = folder / "printed.txt", folder / "errors.txt"
    with printed.open("wb") as out, errors.open("wb") as error:
        process = subprocess.Popen(
            [*command, json.dumps(devices)],
            cwd=folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=error,
            start_new_session=True,
        )
    try:
        status = process.wait(part.seconds)
        verdict = {0: "passed", 1: "FAILED", SKIPPED_STATUS: "skipped"}.get(status)
        verdict = verdict or f"FAILED: it crashed with status {status}"
    except subprocess.TimeoutExpired:
        verdict = f"FAILED: it was stopped after {part.seconds} s"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    text, said = (path.read_text("utf-8", "replace").strip() for path in (printed, errors))
    if said and verdict.startswith("FAILED"):
        text += "\n\n" + code_block(said)
    if verdict == "skipped":
        verdict = f"skipped: {text.splitlines()[-1]}"
    return Outcome(verdict, text, time.monotonic() - start)


def choose(present: list[Device], name: str | None) -> list[Device]:
    if name is None:
        gpus = [device for device in present if device["kind"].endswith("gpu")]
        return gpus or present
    wanted = {name.lower(), name.lower().removesuffix(":0")}
    return [
        device for device in present if wanted & {device["name"], device["name"].split(":")[0]}
    ][: 1 if ":" in name else None]


def write(output: Path, outcomes: dict[Part, Outcome]) -> None:
    rows = [(part.name, done.verdict, f"{done.seconds:.0f}") for part, done in outcomes.items()]
    sections = [f"## {part.title}\n\n{done.text}" for part, done in outcomes.items()]
    summary = table(["Part", "Result", "Seconds"], rows)
    output.write_text("\n\n".join(["# framestride GPU report", summary, *sections]) + "\n", "utf-8")


def main() -> int:
    arguments, outcomes = parse_arguments(), dict[Part, Outcome]()
    try:
        write(arguments.output, outcomes)
    except OSError as error:
        sys.exit(f"run: the report cannot be written: {error}")
    # A job scheduler's request to stop must also end the running part, and remove the folder.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    with tempfile.TemporaryDirectory(prefix="framestride-report-") as name:
        folder = Path(name)
        variables = install(folder) | {"REPORT_CASES": arguments.cases}

        def run(part: Part, devices: list[Device]) -> None:
            print(f"{part.name}: ", end="", flush=True)
            outcomes[part] = done = run_part(part, devices, folder, variables)
            print(f"{done.verdict} ({done.seconds:.0f} s)", flush=True)
            write(arguments.output, outcomes)

        run(MACHINE, [])
        listed = folder / "devices.json"
        present = json.loads(listed.read_text()) if listed.exists() else []
        devices = choose(present, arguments.device)
        if not devices:
            wanted = f"{arguments.device} is not among the devices" if present else "nothing ran"
            sys.exit(f"{outcomes[MACHINE].text}\n\nrun: {wanted}; see above")
        for part in PARTS:
            if part.name in arguments.parts:
                run(part, devices)
    print(f"The report is {arguments.output}")
    return int(any(done.verdict.startswith("FAILED") for done in outcomes.values()))
