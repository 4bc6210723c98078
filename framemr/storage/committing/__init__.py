"""Locks, and the commit that a kill cannot leave half done."""
