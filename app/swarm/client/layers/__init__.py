"""The layer split: a pipeline of stages, each of which runs consecutive layers."""
