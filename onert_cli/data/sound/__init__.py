"""Sound files to the windows, or the features, that a model takes."""
