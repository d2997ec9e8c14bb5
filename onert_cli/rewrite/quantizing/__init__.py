"""From a float model to a quantized one, file to file."""
