"""Sentences to the tokens that a model takes."""
