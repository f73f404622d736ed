"""Classifiers and context encoders. Only `file_kinds` and `label_signs` can be imported without torch."""
