"""A project folder on disk: its database, its own copies of inputs, and its cache."""
