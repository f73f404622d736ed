"""Making a project, and taking in more images."""
