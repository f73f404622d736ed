"""Training a network on labels, replayed images and soft labels. Only `plan` can be imported without torch."""
