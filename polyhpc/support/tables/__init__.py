"""Tables of numbers with units, from text files and .xlsx workbooks."""

from polyhpc.support.tables.columns import Column
from polyhpc.support.tables.table import Table, read_tables

__all__ = ["Column", "Table", "read_tables"]
