"""Long work: `tasks` declares each kind, and `background` runs one in a worker process."""
