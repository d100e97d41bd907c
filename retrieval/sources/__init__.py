"""One candidate source a file. `retrieval.table` lists them."""
