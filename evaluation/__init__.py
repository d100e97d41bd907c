"""Metrics, reports and the simulated shop."""
