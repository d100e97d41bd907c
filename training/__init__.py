"""Replay into ranker rows, fitting, the gate and batch scoring."""
