"""Errors that callers may want to catch, and the way that all errors name their subject."""

from collections.abc import Iterator
from contextlib import contextmanager


class AccuracyError(ValueError):
    """An approximation could not be refined to its tolerance."""


class ImpossibleError(ValueError):
    """Well-formed evidence has probability zero."""


class ConvergenceError(RuntimeError):
    """No engine passed its diagnostics."""


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Put ``subject``, such as ``node 'sleep'``, before the message of any input error."""
    try:
        yield
    except (ValueError, TypeError) as error:
        kinds = AccuracyError, ImpossibleError, ValueError, TypeError
        kind = next(kind for kind in kinds if isinstance(error, kind))
        raise kind(f"{subject}: {error}") from error
