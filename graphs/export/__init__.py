"""Take a graph out of Python, as C source or as an FMU, by translating its blocks' step functions."""
