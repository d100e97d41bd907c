"""How much one request may hold. It imports nothing, so that `--help` can show a limit."""

MAX_LIMIT = 500
MAX_SEEDS = 500
MAX_CANDIDATES = 5000
MAX_SHELVES = 50
