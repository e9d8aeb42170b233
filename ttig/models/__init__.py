"""Flax modules. They take plain fields, never the config, and every layer is named."""
