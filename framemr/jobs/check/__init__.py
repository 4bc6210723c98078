"""`check`: a job's silent mistakes, found on a sample."""

from framemr.jobs.check.trials import CheckError, check

__all__ = ["CheckError", "check"]
