"""Classic MapReduce, a record at a time."""

from framemr.jobs.records.steps import PerKey, PerRecord, before_reduce, per_key, per_record

__all__ = ["PerKey", "PerRecord", "before_reduce", "per_key", "per_record"]
