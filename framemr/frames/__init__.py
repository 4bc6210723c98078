"""The pandas side: what users' functions are given, and what they may return."""
