"""Holds our readers against files that others have published. None of those files is in this repository."""
