"""Reading a file of labels, whatever its format."""

from failrank.formats.labels.table import has_hunted_rows, read_labels

__all__ = ["has_hunted_rows", "read_labels"]
