"""The current code beside each earlier release, which is installed from this repository's history."""
