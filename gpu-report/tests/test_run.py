"""The script, in the folder that `cargo xtask test-all` assembles, on the simulated driver."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(os.environ["REPORT_FOLDER"])


def run(tmp_path, *words, folder=FOLDER, **variables):
    """Returns the exit status, each part's result, and the report."""
    command = [sys.executable, folder / "run", *words]
    status = subprocess.run(command, cwd=tmp_path, env=os.environ | variables).returncode
    report = (tmp_path / "report.md").read_text()
    summary = report.split("\n## ")[0]
    return status, dict(re.findall(r"^\| ([a-z]+) \| (.*) \| \d+ \|$", summary, re.M)), report


@pytest.mark.parametrize("device", ["vulkan", "cuda:1"])
def test_every_part_passes_or_says_why_it_is_skipped(tmp_path, device):
    status, results, report = run(tmp_path, device, "--cases", "fills_at")
    skipped = {"sanitizer", "dlpack", "nvdec"}
    assert status == 0 and len(results) == 9, report
    for part, result in results.items():
        assert re.fullmatch("skipped: .+" if part in skipped else "passed", result), report
    assert "these are no GPU's times" in report and "| 1 | 0 | 0 | 0 |" in report
    assert "| resnet-toy" in report and "| dinov2-toy" in report


def test_a_model_with_a_wrong_result_fails(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "a copy")
    weights = folder / "report/weights.py"
    weights.write_text(weights.read_text().replace("0.5, 1.5", "0.5, 1.501"))
    status, results, report = run(tmp_path, "cuda:0", "--parts", "models", folder=folder)
    assert (status, results["models"]) == (1, "FAILED")
    assert re.search(r"^\| resnet-toy.* FAILED \|$", report, re.M)


def test_a_failing_case_is_named_with_its_cause(tmp_path):
    words = ["cuda:0", "--parts", "conformance", "--cases", "fills_at"]
    failing = {"SIMULATED_COUNT_ONLY": "cuMemsetD8Async", "SIMULATED_FAIL_CALL": "1"}
    status, results, report = run(tmp_path, *words, **failing)
    assert (status, results) == (1, {"machine": "passed", "conformance": "FAILED"})
    assert re.search("fills_at.*cuMemsetD8Async", report)


def test_a_crash_or_a_hang_costs_only_its_part(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "a copy")
    start = "import os, time\ndef run(*_):\n    print('so far')\n"
    (folder / "report/dlpack.py").write_text(start + "    os.abort()")
    (folder / "report/nvdec.py").write_text(start + "    time.sleep(600)")
    runner = folder / "report/runner.py"
    runner.write_text(re.sub(r'(Part\("nvdec", .*), \d+\)', r"\1, 2)", runner.read_text()))
    words = ["cpu", "--parts", "dlpack", "nvdec", "conformance", "--cases", "fills_at"]
    status, results, report = run(tmp_path, *words, folder=folder)
    assert status == 1 and results["conformance"] == "passed"
    assert "crashed" in results["dlpack"] and "stopped after 2 s" in results["nvdec"]
    assert "so far" in report


def test_an_absent_device_is_an_error(tmp_path):
    status, results, _ = run(tmp_path, "cuda:9")
    assert (status, list(results)) == (1, ["machine"])


def test_the_time_limits_add_up_to_less_than_nine_minutes(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    from report.runner import MACHINE, PARTS

    assert sum(part.seconds for part in [MACHINE, *PARTS]) < 9 * 60
