"""Plots of structures and solutions, a run's HTML report, and attributions for ParaView."""
