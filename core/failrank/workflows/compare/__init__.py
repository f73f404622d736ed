"""Comparing selectors."""
