"""The `f2mf` command, one file a subcommand."""
