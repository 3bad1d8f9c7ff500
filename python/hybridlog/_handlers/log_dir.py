"""Checks the folder that a program names for its files."""

import os
import re

# pathlib leaves a URL only one of its slashes.
_URL = re.compile(r"([a-z][\w+.-]+)(::.*)?:/", re.IGNORECASE)


def parse_log_dir(log_dir: str | os.PathLike[str]) -> str:
    """As an absolute path."""
    if url := _URL.match(os.fsdecode(log_dir)):  # the rest may hold a password
        raise ValueError(
            f"log_dir must be a local or mounted folder, not a URL ({url[1]}://...). "
            "Write to a folder, and upload that."
        )
    return os.path.abspath(log_dir)
