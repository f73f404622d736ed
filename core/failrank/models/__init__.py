"""Classifiers and context encoders. Importing any module here imports torch."""
