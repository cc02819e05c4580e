"""The one executor. It takes plain records: a statement, its leaves' data, their signatures."""

from .call import DEFAULTS, Call, bind, forget
from .marks import Marks

__all__ = ["DEFAULTS", "Call", "Marks", "bind", "forget"]
