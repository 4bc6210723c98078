"""Columns of text cells: which type they have, and the way to that type and back."""
