"""Starts the `framestride` program, whose code is in the package's native module.

This lies outside the package because importing the package also imports NumPy, which the program
does not use, and which takes longer than many of its commands.
"""

import os
import signal
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType

_NATIVE = "framestride._native"


def main() -> None:
    """Runs the program with the arguments of this process, and ends the process."""
    # Python's own handler would only set a flag, or print a traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    _open_standard_streams()
    native = sys.modules.get(_NATIVE) or _load_without_package()
    native.run_program(["framestride", *sys.argv[1:]], os.path.realpath(sys.argv[0]))


def _open_standard_streams() -> None:
    """Opens any closed standard stream, so that an output file cannot get its file descriptor."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def _load_without_package() -> ModuleType:
    package = find_spec("framestride")
    spec = package and PathFinder.find_spec(_NATIVE, package.submodule_search_locations)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"{_NATIVE} is missing; install framestride again", name=_NATIVE)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
