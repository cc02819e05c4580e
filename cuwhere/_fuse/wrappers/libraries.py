"""Importing a library's module enters it in the tables of `protocol`."""

from . import masked, pandas, xarray  # noqa: F401
