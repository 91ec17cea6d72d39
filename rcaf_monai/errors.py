"""The error for invalid input, and its presentation on the command line."""

import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_INTERRUPTED_EXIT_STATUS = 130


class InputError(ValueError):
    """Invalid input that the user can correct.

    Args:
        cause: the location, the value and why it is invalid.
        fix: how to correct it.
    """

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.cause, self.fix = cause, fix

    @property
    def single_line(self) -> str:
        """The cause and the fix on one line, for a table cell or an HTTP response."""
        return f"{self.cause} {self.fix}"

    def __str__(self) -> str:
        return f"{self.cause}\n{self.fix}".strip()


def reject_unknown_names(names: Iterable[str], known_names: Collection[str], kind: str = "option --") -> None:
    """Raise `InputError` for the first unknown name, and suggest the closest known one.

    Args:
        names: the names to check.
        known_names: the valid names.
        kind: the text that precedes a name in the message.
    """
    for name in names:
        if name not in known_names:
            matches = get_close_matches(name, known_names, n=1)
            fix = f"Did you mean {kind}{matches[0]}?" if matches else "See `rcaf COMMAND --help`."
            raise InputError(f"there is no {kind}{name}.", fix)


def find_input_error(error: BaseException | None) -> InputError | OSError | None:
    """Return the `InputError` or `OSError` in a chain of causes, or None.

    Args:
        error: an exception, which MONAI may have wrapped round the original one.
    """
    while error is not None and not isinstance(error, InputError | OSError):
        error = error.__cause__
    return error


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    """Exit without a traceback on invalid input or an I/O error (status 1), or on Ctrl-C (status 130).

    `SystemExit` is the only exception that MONAI's config machinery propagates without wrapping it.
    """
    try:
        yield
    except KeyboardInterrupt:
        print("\nInterrupted. Rerun the command to continue.", file=sys.stderr)
        raise SystemExit(_INTERRUPTED_EXIT_STATUS) from None
    except Exception as error:
        cause = find_input_error(error)
        if cause is None:
            raise
        raise SystemExit("error: " + str(cause).replace("\n", "\n       ")) from None
