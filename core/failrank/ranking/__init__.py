"""Selectors, which score unlabeled items, and the ranker that keeps a queue current as labels arrive."""
