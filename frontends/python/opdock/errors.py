"""One exception for each of TensorFlow's status codes, under TensorFlow's name for it.

Where Python has a class that means the same, the exception is also an instance of that.
"""

from typing import ClassVar


class Error(Exception):
    """The base of all that opdock and its plugins report."""

    code: ClassVar[str] = "UNKNOWN"


class CancelledError(Error):
    """The session was closed during the run."""

    code = "CANCELLED"


class UnknownError(Error):
    """A failure of no known kind."""

    code = "UNKNOWN"


class InvalidArgumentError(Error, ValueError):
    """A graph, a config or a value is wrong, whatever the state."""

    code = "INVALID_ARGUMENT"


class DeadlineExceededError(Error, TimeoutError):
    """The timeout passed."""

    code = "DEADLINE_EXCEEDED"


class NotFoundError(Error, LookupError):
    """A file, node, op, kernel or plugin is missing."""

    code = "NOT_FOUND"


class AlreadyExistsError(Error):
    """A name or a file is taken."""

    code = "ALREADY_EXISTS"


class PermissionDeniedError(Error, PermissionError):
    """The system or the config forbids the use of a file."""

    code = "PERMISSION_DENIED"


class ResourceExhaustedError(Error, MemoryError):
    """Memory ran out, or another limit was reached."""

    code = "RESOURCE_EXHAUSTED"


class FailedPreconditionError(Error):
    """Something else must happen first, such as initializing a variable."""

    code = "FAILED_PRECONDITION"


class AbortedError(Error):
    """The work was given up, and may succeed if it is started again."""

    code = "ABORTED"


class OutOfRangeError(Error):
    """A value is past its limit, or an input has ended."""

    code = "OUT_OF_RANGE"


class UnimplementedError(Error, NotImplementedError):
    """The request is valid, but not supported."""

    code = "UNIMPLEMENTED"


class InternalError(Error):
    """A bug in opdock or in a plugin."""

    code = "INTERNAL"


class UnavailableError(Error):
    """A device or a peer cannot be reached for now."""

    code = "UNAVAILABLE"


class DataLossError(Error):
    """A file is damaged."""

    code = "DATA_LOSS"


class UnauthenticatedError(Error):
    """Credentials are missing or wrong."""

    code = "UNAUTHENTICATED"


_CLASSES = {cls.code: cls for cls in Error.__subclasses__()}


def _class_of(code: str) -> type[Error]:
    return _CLASSES.get(code, UnknownError)
