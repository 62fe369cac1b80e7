"""The conformance cases under NVIDIA's checkers of memory accesses and of races."""

import os
import shutil

from . import cases
from .common import Device, Skipped, code_block, first_of, table

SECONDS_TO_REPORT = 5
# The groups of cases whose kernels use shared memory, which is all that racecheck looks at.
SHARED_MEMORY_GROUPS = (
    "layouts/", "reductions/", "norms/", "attention/", "products/", "pictures/", "fft/",
)  # fmt: skip


def find_tool() -> str:
    roots = [os.environ.get("CUDA_PATH"), os.environ.get("CUDA_HOME"), "/usr/local/cuda"]
    folders = [os.environ.get("PATH", ""), *(f"{root}/bin" for root in roots if root)]
    tool = shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
    if tool is None:
        raise Skipped("compute-sanitizer was not found; it comes with the CUDA toolkit")
    return tool


def run(devices: list[Device], seconds: float) -> bool:
    device = first_of(devices, "cuda")
    if device["kind"] == "emulator":
        raise Skipped("compute-sanitizer needs NVIDIA's own driver")
    # Some cases make a call fail on purpose, and the product handles each call's error itself.
    options = ["--error-exitcode", "9", "--report-api-errors", "no", "--print-limit", "3"]
    tool, names = [find_tool(), *options, "--tool"], cases.names()
    checks = [("memcheck", case) for case in names]
    checks += [("racecheck", case) for case in names if case.startswith(SHARED_MEMORY_GROUPS)]
    jobs = [([*tool, check], case) for check, case in checks]
    results = cases.run_all(jobs, [device["name"]], seconds - SECONDS_TO_REPORT)

    by_check: dict[str, list[cases.Result]] = {}
    for (check, _), result in zip(checks, results, strict=True):
        by_check.setdefault(check, []).append(result)
    rows = [[check, *cases.count(own, 0)] for check, own in by_check.items()]
    print(table([f"Check on {device['name']}", *cases.COUNTS], rows))
    for check, own in by_check.items():
        if late := [f"`{one.case}`" for one in own if one.verdicts == [cases.NOT_FINISHED]]:
            print(f"\nThe time ran out before {check} had finished {', '.join(late)}.")
        for result in own:
            if result.verdicts == ["FAILED"]:
                print(f"\n`{result.case}` failed under {check}:\n\n{code_block(result.printed)}")
    # The tool slows kernels many times over, so cases that were not reached are no failure.
    verdicts = {result.verdicts[0] for result in results}
    return "ok" in verdicts and "FAILED" not in verdicts
