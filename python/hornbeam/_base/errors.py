"""Parts of error messages that several modules share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_MOST_LISTED = 10


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Name `subject` in the message of any error about the input."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{subject}: {error}") from error
    except Exception as error:
        error.add_note(f"Raised by {subject}.")
        raise


def first_few(items: Sequence[object]) -> str:
    return ", ".join(map(repr, items[:_MOST_LISTED])) + " and more" * (len(items) > _MOST_LISTED)
