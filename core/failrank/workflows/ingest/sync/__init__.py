"""Bringing a project up to date with its source of images."""
