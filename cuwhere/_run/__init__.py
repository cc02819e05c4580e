"""The one executor. It takes plain records: a statement, its data, and their signatures."""

from .._cpu.threads import thread_count
from .call import Call, Launch, forget
from .deferral import deferral
from .execute import compile_ahead, is_capturing, passes, refuse_temporary, run, run_whole
from .marks import Marks

__all__ = [
    "Call",
    "Launch",
    "Marks",
    "compile_ahead",
    "deferral",
    "forget",
    "is_capturing",
    "passes",
    "refuse_temporary",
    "run",
    "run_whole",
    "thread_count",
]
