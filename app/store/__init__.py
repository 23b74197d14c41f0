"""Model bytes on disk, and whose word says what they are. docs/store.md has the invariants."""
