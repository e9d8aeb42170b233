"""Timings against PyTorch, side by side. None of this is part of the package."""
