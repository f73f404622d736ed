"""Measuring selectors against known truth."""
