"""Finding image files and decoding them, one way for the model, the encoder and the screen."""
