"""Moved to `polyhpc.support.files`."""

from polyhpc.support.files import *  # noqa: F403
