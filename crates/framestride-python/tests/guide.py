"""Running the examples of docs/python.md."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from clips import ffmpeg

GUIDE = Path(__file__).parents[3] / "docs/python.md"


def examples(*, with_pytorch):
    """The program of each section that has one, by its heading."""
    programs = {}
    for section in GUIDE.read_text().split("\n## "):
        program = "\n".join(re.findall(r"```python\n(.*?)```", section, re.S))
        if program and bool(re.search("^import .*torch", program, re.M)) == with_pytorch:
            programs[section.partition("\n")[0]] = program
    assert programs
    return programs


def run(program, clip, folder):
    """Each `print` must print what the comment after it says."""
    for name in ["clip.mp4", "videos/a/clip.mp4", "videos/b/clip.mp4"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(clip, folder / name)
    ffmpeg("-i", clip, "-frames:v", "1", folder / "photo.jpg")
    (folder / "example.py").write_text(program)
    printed = subprocess.check_output([sys.executable, "example.py"], cwd=folder, text=True)
    assert printed.splitlines() == re.findall(r"^ *print\(.*\) +# (.*)", program, re.M)
