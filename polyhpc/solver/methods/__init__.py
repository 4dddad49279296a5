"""The ways to solve a Case."""
