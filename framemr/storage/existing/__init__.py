"""What an output holds already, and what each mode may do with it."""
