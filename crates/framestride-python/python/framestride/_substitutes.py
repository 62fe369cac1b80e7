"""What the substitutes for TorchCodec and decord have in common."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def failing_as(kind: type[Exception]) -> Iterator[None]:
    """Re-raises file errors as `kind`, the one type that programs for those libraries catch."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise kind(str(error)) from error


def warn_if_truncated(is_truncated: bool) -> None:
    """Only warns, because those libraries read a truncated file and have no `allow_truncated`."""
    if is_truncated:
        message = "the file was cut short, so it is taken to end where its data does"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
