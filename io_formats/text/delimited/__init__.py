"""Records of separated fields."""
