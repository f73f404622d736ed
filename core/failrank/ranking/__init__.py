"""Selectors score unlabeled items, and the ranker updates a queue as labels arrive."""
