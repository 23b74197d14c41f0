"""Which models there are, which chunks they consist of, and how those become weights."""
