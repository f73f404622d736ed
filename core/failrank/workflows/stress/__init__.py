"""Runs that generate cases for a project, and the review of those cases."""
