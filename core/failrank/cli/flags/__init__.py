"""Each command's flags and their help, by subject. docs/reference/commands.md is generated from these."""
