"""Find the fastest right variant for a problem, and store it."""
