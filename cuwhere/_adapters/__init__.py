"""Other libraries' arrays and protocols."""
