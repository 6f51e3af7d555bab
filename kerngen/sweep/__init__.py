"""Check variants against their reference, in worker processes."""
