"""A report in words and as HTML, the same for the page, the file and the command line."""
