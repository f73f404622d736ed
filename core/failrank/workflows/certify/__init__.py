"""Certifying a project's images, and verifying a network's file against a property's."""
