"""Reads the weights that others have trained."""
