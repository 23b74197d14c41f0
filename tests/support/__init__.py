"""Stand-ins, sample models and helpers that several tests share."""
