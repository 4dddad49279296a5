"""`check-gpu`: proves that a GPU solves, runs campaigns, trains and explains.

Start reading at `steps`. Each other module imports only what its own steps need, so a missing
library fails those steps alone.
"""
