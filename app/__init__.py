"""Potluck pools home PCs to run large language models together."""

VERSION = "0.2.0"
