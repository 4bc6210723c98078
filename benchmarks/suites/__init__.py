"""The suites. Each module with a `SUITE` is one; the others hold what they share."""
