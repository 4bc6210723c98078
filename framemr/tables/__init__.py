"""Keys and values as Arrow tables: their layout, equality, hashing and order."""
