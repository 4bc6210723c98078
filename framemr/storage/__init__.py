"""Outputs on any file system: staged parts, the commit, and scratch space."""
