"""`equijoin`: by a shuffle of both sides, or by sending a small side to every map task."""

from framemr.jobs.join.equijoin import equijoin

__all__ = ["equijoin"]
