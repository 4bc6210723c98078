"""Formats whose files state their own types."""
