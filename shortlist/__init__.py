"""What users import: the wire models of the HTTP API."""
