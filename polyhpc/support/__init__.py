"""Files, text and tables. Nothing here knows any physics."""
