"""Making one of our subpackages importable by the name of the package that it replaces.

Each such name has a folder here, with a module and distribution metadata of that name. The folder
goes at the front of `sys.path`, where `importlib.metadata` looks for versions. `multiprocessing`
passes `sys.path` to the processes that it spawns, where the module installs the stand-in again.
"""

import sys
import warnings
from pathlib import Path


def install_as(name: str) -> None:
    """Makes `name` and its submodules aliases of the already imported `framestride.<name>`."""
    folder, ours = Path(__file__).parent / f"for_{name}", f"framestride.{name}"
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    file = getattr(sys.modules.get(name), "__file__", None)
    if file is not None and not Path(file).is_relative_to(folder.parent.parent):
        message = f"{name} was imported before install(), and the code that imported it keeps it"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    for theirs in _loaded(name):
        del sys.modules[theirs]
    for own in _loaded(ours):
        sys.modules[own.removeprefix("framestride.")] = sys.modules[own]


def _loaded(package: str) -> list[str]:
    return [name for name in list(sys.modules) if f"{name}.".startswith(f"{package}.")]
