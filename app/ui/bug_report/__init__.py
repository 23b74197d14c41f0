"""The file that a user attaches to a report of a bug."""
