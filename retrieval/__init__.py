"""Candidate sources, one a file, behind one protocol."""
