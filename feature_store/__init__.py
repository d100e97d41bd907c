"""Live state, and how an event changes it."""
