"""Formats whose files are text: csv and its kin, json and plain lines."""
