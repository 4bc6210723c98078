"""Whatever a job reads, as planned scans with one layout."""
