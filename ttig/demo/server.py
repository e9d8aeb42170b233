"""Serves the page: to this machine alone, and with nothing sent elsewhere, unless told otherwise."""

import secrets
import sys

import gradio as gr

from ttig.demo import page
from ttig.demo.studio import Studio
from ttig.errors import UserError
from ttig.sampling.model import Model

_FRAME_HEIGHT = 1_050  # In a notebook.


def launch(model: Model, host: str = "127.0.0.1", port: int | None = None, share: bool | None = None) -> gr.Blocks:
    """Serves the page, and returns once it is up. In a notebook it appears below the cell.

    Args:
        model: What `ttig.load` returns.
        host: The address to listen on. By default, only this machine can reach it.
        port: By default, the first free one from 7860.
        share: Whether to open a public link too, through Gradio's servers. By default it does so only in Colab,
            where Gradio supports nothing else, and then behind a new password.

    Returns:
        The page, whose `close()` stops it.
    """
    if port is not None and not 0 < port < 2**16:
        raise UserError(f"port={port} must be from 1 to {2**16 - 1}.")
    login = ("ttig", secrets.token_urlsafe(12)) if share is None and "google.colab" in sys.modules else None
    studio = Studio(model)
    studio.warm_up()
    blocks = page.build(studio)
    try:
        blocks.launch(
            server_name=host,
            server_port=port,
            share=bool(share or login),  # Left to itself, Gradio would open a public link from any hosted notebook.
            auth=login,
            prevent_thread_lock=True,
            quiet=True,
            height=_FRAME_HEIGHT,
            css=page.CSS,
            footer_links=[],
            max_file_size="100mb",
            enable_monitoring=False,
            run_history=False,
            ssr_mode=False,
            mcp_server=False,
        )
    except OSError as error:
        where = f"{host}, port {port}" if port else host
        raise UserError(f"Cannot listen on {where}. Name an address of this machine, and a free port.") from error
    print(f"The demo is at {blocks.share_url or blocks.local_url}", flush=True)
    if login:
        print(f"Log in as {login[0]}, with the password {login[1]}", flush=True)
    return blocks
