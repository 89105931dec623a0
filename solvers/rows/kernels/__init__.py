"""Serial numba loops over one block of rows. They release the GIL."""
