"""What a job tells its user: progress while it runs, and figures afterwards."""
