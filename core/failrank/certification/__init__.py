"""Proving that a model cannot fail within a region of its inputs, or finding where it does."""
