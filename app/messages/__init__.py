"""Errors, notices and states, as codes with arguments. Each area's module lists its codes, in English."""
