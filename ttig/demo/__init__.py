"""The paint-and-type demo, on Gradio. `ttig demo` serves it, and `launch` also shows it in a notebook."""

from ttig.demo.server import launch

__all__ = ["launch"]
