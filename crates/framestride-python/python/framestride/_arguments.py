"""Signatures that list every keyword, and errors that name the user's own call and keyword.

The native module checks the values, but knows nothing of the call that they came from. So a call
that fails is explained afterwards, from its signature. A call that succeeds pays for no check.
"""

import difflib
import functools
import inspect
import re
import reprlib
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import Parameter, Signature
from typing import Any, Literal, SupportsFloat, SupportsIndex, TypeVar, cast, get_args, get_origin

import numpy as np

_Function = TypeVar("_Function", bound=Callable[..., Any])
_UNIONS = (typing.Union, types.UnionType)
_PLAIN_TYPES = {SupportsIndex: int, SupportsFloat: float}


def public(defaults: Mapping[str, object] | None = None) -> Callable[[_Function], _Function]:
    """Decorates a public function. `defaults` has the defaults of `**options`, other than None."""

    def decorate(function: _Function) -> _Function:
        signature = _with_keywords(inspect.signature(function), defaults or {})
        name = function.__qualname__.removesuffix(".__init__").removesuffix(".__call__")

        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            try:
                return function(*arguments, **keywords)
            except (AttributeError, OverflowError, TypeError, ValueError) as error:
                explained = _explain(error, signature, arguments, keywords)
                if explained is None:
                    raise
                kind, reason = explained
                raise kind(f"{name}(): {reason}") from None

        call.__signature__ = signature  # type: ignore[attr-defined]
        return cast(_Function, call)

    return decorate


def _with_keywords(signature: Signature, defaults: Mapping[str, object]) -> Signature:
    """Expands the signature with a parameter for each key of `**options: Unpack[Options]`."""
    *named, last = signature.parameters.values()
    if last.kind is not Parameter.VAR_KEYWORD:
        return signature
    [options] = get_args(last.annotation)
    keywords = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=defaults.get(name), annotation=hint)
        for name, hint in options.__annotations__.items()
    ]
    return signature.replace(parameters=named + keywords)


def _explain(
    error: Exception, signature: Signature, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[type[Exception], str] | None:
    """The type and message of an error that names the wrong argument, or None if there is none."""
    if type(error).__module__ != "builtins" or isinstance(error, UnicodeError):
        return None
    for unknown in (name for name in keywords if name not in signature.parameters):
        return TypeError, unknown_keyword(unknown, signature.parameters)
    try:
        given = signature.bind(*arguments, **keywords).arguments
    except TypeError as misfit:
        return TypeError, str(misfit)

    # A nested call of a public function may already have put its own name before the message.
    reason = re.sub(r"^[\w.]+\(\): ", "", str(error))
    subject = re.match(r"(\w+)(:| must| cannot) ", reason)
    if subject and subject[1] in given:
        return type(error), reason
    for name, value in given.items():
        parameter = signature.parameters[name]
        is_of_a_type = isinstance(error, AttributeError | TypeError)
        is_single = parameter.kind is not Parameter.VAR_POSITIONAL
        if is_of_a_type and is_single and not _fits(value, parameter.annotation):
            wanted = _describe(parameter.annotation)
            return TypeError, f"{name} must be {wanted}, not {reprlib.repr(value)}"
    numbers = [
        (name, int(item))
        for name, value in given.items()
        for item in (value if isinstance(value, list | tuple) else [value])
        if isinstance(item, int | np.integer)
    ]
    # If a number overflowed, it was the largest, or else a negative one.
    numbers.sort(key=lambda pair: -abs(pair[1]))
    is_overflow = isinstance(error, OverflowError) or reason.startswith("out of range integral")
    for name, number in numbers:
        overflowed = is_overflow and not 0 <= number < 2**32
        if overflowed or reason == f"a size or a count cannot be {number}":
            return type(error), f"{name} cannot be {number}"
    return None


def unknown_keyword(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), 1)
    return f"unexpected keyword argument {name!r}" + "".join(f"; try {word!r}" for word in close)


def _fits(value: Any, hint: Any) -> bool:
    """Whether `value` may have the type `hint`. In case of doubt the answer is True."""
    origin, parts = get_origin(hint) or _PLAIN_TYPES.get(hint, hint), get_args(hint)
    if origin in _UNIONS:
        return any(_fits(value, part) for part in parts)
    if origin is Literal:
        return isinstance(value, str)
    if origin in (int, float):
        return hasattr(value, "__index__") or (origin is float and hasattr(value, "__float__"))
    if origin is bool:
        return isinstance(value, bool | np.bool)
    if origin in (Iterable, Sequence, tuple):
        # Any other iterable may be exhausted by now, so its items are not checked.
        items = value if isinstance(value, list | tuple | str) else ()
        is_iterable = isinstance(value, Iterable) or hasattr(value, "__getitem__")
        return is_iterable and all(_fits(item, parts[0]) for item in items)
    if typing.is_typeddict(origin):
        return isinstance(value, dict)
    is_class = isinstance(origin, type) and not getattr(origin, "_is_protocol", False)
    return not is_class or origin in (Parameter.empty, Any) or isinstance(value, origin)


def _describe(hint: Any) -> str:
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (*_UNIONS, Literal):
        return " or ".join(map(repr if origin is Literal else _describe, parts))
    if origin in (Iterable, Sequence, tuple):
        return f"a sequence of {_describe(parts[0])}"
    name: str = (origin or _PLAIN_TYPES.get(hint, hint)).__name__
    return "None" if hint is types.NoneType else name
