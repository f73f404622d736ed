"""The forms that a list of class names comes in. `formats/classes.py` tells them apart."""
