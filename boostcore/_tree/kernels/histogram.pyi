"""Called from Cython only."""
