"""The conformance cases, on all the chosen devices at once, since some use two devices."""

from . import cases
from .common import Device, code_block, table

SECONDS_TO_REPORT = 5


def run(devices: list[Device], seconds: float) -> bool:
    names = [device["name"] for device in devices]
    results = cases.run_all(
        [((), case) for case in cases.names()], names, seconds - SECONDS_TO_REPORT
    )
    rows = [
        [device["name"], f"{device['description']} ({device['kind']})", *cases.count(results, at)]
        for at, device in enumerate(devices)
    ]
    print(table(["Device", "What it is", *cases.COUNTS], rows) + "\n")
    for result in results:
        if cases.NOT_FINISHED in result.verdicts:
            print(f"- `{result.case}` did not finish in time")
        elif "skipped" in result.verdicts:
            verdicts = zip(names, result.verdicts, strict=True)
            where = ", ".join(name for name, verdict in verdicts if verdict == "skipped")
            why = "; ".join(dict.fromkeys(result.reasons))
            print(f"- `{result.case}` was skipped on {where}: {why}")
    for result in results:
        if "FAILED" in result.verdicts:
            print(f"\n`{result.case}` failed:\n\n{code_block(result.printed)}")
    return all(set(result.verdicts) <= {"ok", "skipped"} for result in results)
