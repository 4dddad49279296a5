"""Moved to `polyhpc.support.spreadsheet`."""

from polyhpc.support.spreadsheet import *  # noqa: F403
