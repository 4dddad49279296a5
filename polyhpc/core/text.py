"""Moved to `polyhpc.support.text`."""

from polyhpc.support.text import *  # noqa: F403
