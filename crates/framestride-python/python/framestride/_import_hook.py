"""Running code once another package is imported, whether that happens before ours or after it."""

import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def after_import(name: str, action: Callable[[], None]) -> None:
    def act() -> None:
        # The package must still import if this release lacks something that the action uses.
        try:
            action()
        except (AttributeError, ImportError, TypeError) as error:
            warnings.warn(f"framestride cannot register with {name}: {error}", stacklevel=2)

    if sys.modules.get(name) is None:
        sys.meta_path.insert(0, _Finder(name, act))
    else:
        act()


class _Finder:
    """Finds one module as the other finders do, and wraps its loader."""

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action = name, action
        self._is_searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Another package's hook may also ask all the finders, which would recurse without end.
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path)
            spec = next(filter(None, specs), None)
        finally:
            self._is_searching = False
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader, self._finish)  # type: ignore[assignment]
        return spec

    def _finish(self) -> None:
        # Removing this finder from `sys.meta_path` could make another thread's import skip one.
        self._name = ""
        self._action()


class _Loader:
    def __init__(self, loader: Any, action: Callable[[], None]) -> None:
        self._loader, self._action = loader, action

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._action()
