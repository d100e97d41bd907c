"""Pair features, and the ranker that scores them."""
