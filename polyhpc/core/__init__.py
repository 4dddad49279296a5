"""What every other part shares: the Case, named quantities, settings, limits and files."""
