"""The `potluck` command. docs/commands.md describes it."""
