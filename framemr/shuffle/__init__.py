"""Moving rows from map tasks to reduce tasks, so that each key reaches one of them whole."""
