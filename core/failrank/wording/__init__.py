"""Results as sentences, for the pages and the command line."""
