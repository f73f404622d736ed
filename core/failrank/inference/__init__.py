"""Turning image files into arrays, on this machine or on a Ray cluster."""
