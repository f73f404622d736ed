"""Finding images like others, to look at or to restrict the queue to."""
