"""framemr's own exceptions. An exception in a user's function keeps its type."""


class KeyValError(ValueError):
    """Keys and values do not make a pair, or a function's result does not suit its job."""


class GroupTooLargeError(MemoryError):
    """The rows of one key do not fit in memory."""


class LostDataError(OSError):
    """Rows between map and reduce went missing or changed."""


class WorkerError(RuntimeError):
    """Workers cannot do the job: they keep dying, or lack a module or a path."""
