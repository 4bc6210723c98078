"""The functions that users call. Each describes a job for the one engine."""
