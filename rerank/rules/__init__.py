"""Business rules, one a file. `table.py` lists them in the order that they apply."""
