"""One request through the stages: surfaces, the cascade and the model bundle."""
