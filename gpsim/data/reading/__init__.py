"""Users' files in, items and arrays out."""
