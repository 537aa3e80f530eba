"""The `amend` command."""
