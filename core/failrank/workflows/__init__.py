"""What a user can do with a project, in a package for each verb. None imports another."""
