"""Runs a model for this PC's owner: here, with experts on donors, or with layers on donors."""
