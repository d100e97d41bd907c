"""Finding the Redis servers behind one URL, and talking to them."""
