from .._trace.values import ARRAYS as ARRAYS
from .._trace.values import HOST_ARRAYS as HOST_ARRAYS
from .._trace.values import INERT as INERT
from .._trace.values import arrays_in as arrays_in
from .._trace.values import is_array as is_array
from .._trace.values import is_inert as is_inert
from .._trace.values import is_traced as is_traced
