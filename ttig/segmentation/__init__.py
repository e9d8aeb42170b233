"""Finds the objects in a photo, by a linear probe on a frozen network."""
