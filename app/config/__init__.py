"""What a profile holds: settings and keys, and the forms in which people write them."""
