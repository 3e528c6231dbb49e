"""Warnings for the logger "streamprec"."""


def log_warning(message: str, *arguments: object) -> None:
    import logging  # Deferred, to keep `import streamprec` fast.

    logging.getLogger("streamprec").warning(message, *arguments, stacklevel=2)
