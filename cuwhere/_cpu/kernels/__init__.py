"""The Numba sources. They are imported only to compile what the disk cache lacks."""
