"""What the substitutes for TorchCodec and decord have in common."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def failing_as(kind: type[Exception]) -> Iterator[None]:
    """Programs written for those libraries catch one type for any file that cannot be used."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise kind(str(error)) from error


def warn_if_truncated(is_truncated: bool) -> None:
    """Those libraries read a cut file up to the cut, and have no keyword that could allow it."""
    if is_truncated:
        message = "the file was cut short, so it is taken to end where its data does"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
