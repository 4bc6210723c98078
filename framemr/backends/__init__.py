"""Where tasks run, and how functions and exceptions travel there and back."""
