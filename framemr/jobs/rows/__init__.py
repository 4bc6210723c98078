"""Jobs that pick, order or spread rows, and change none."""
