"""Importing a library's module enters it in the tables of `protocol`."""

from .._trace import observer
from . import masked, pandas, xarray

observer.LIBRARIES |= {library.module for library in (masked.MASKED, pandas.PANDAS, xarray.XARRAY)}
