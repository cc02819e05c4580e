"""Importing a library's module enters it in the tables of `protocol`."""

from . import xarray  # noqa: F401
