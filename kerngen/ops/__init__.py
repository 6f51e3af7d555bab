"""Operations on the built-in families, each with its NumPy reference."""
