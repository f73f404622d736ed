"""Indexing a pool in stages, so that labeling can start on a random part of it."""
