"""Long work. Each task is a plain function with progress; `background` runs one in a subprocess."""
