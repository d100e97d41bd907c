"""Eligibility, filters, diversity and business rules."""
