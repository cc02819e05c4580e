"""The names of NumPy's functions and methods that touch nothing but their arguments.

Given plain data, none of them reads a file, keeps a reference or changes a setting.
"""

_OF_NUMPY = """all allclose amax amin angle any append arange argmax argmin argpartition argsort
    argwhere around array array2string array_equal array_equiv array_repr array_split array_str
    asanyarray asarray asarray_chkfinite ascontiguousarray asfortranarray astype atleast_1d
    atleast_2d atleast_3d average bartlett base_repr binary_repr bincount blackman block
    broadcast_arrays broadcast_shapes broadcast_to busday_count busday_offset can_cast choose clip
    column_stack common_type compress concatenate convolve copy copyto corrcoef correlate
    count_nonzero cov cross cumprod cumsum cumulative_prod cumulative_sum datetime_as_string
    datetime_data delete diag diag_indices diag_indices_from diagflat diagonal diff digitize dot
    dsplit dstack ediff1d einsum einsum_path empty empty_like expand_dims extract eye fill_diagonal
    fix flatnonzero flip fliplr flipud format_float_positional format_float_scientific full
    full_like geomspace gradient hamming hanning histogram histogram2d histogram_bin_edges
    histogramdd hsplit hstack i0 identity imag in1d indices inner insert interp intersect1d
    is_busday isclose iscomplex iscomplexobj isdtype isfortran isin isneginf isposinf isreal
    isrealobj isscalar issubdtype iterable ix_ kaiser kron lexsort linspace logspace
    matrix_transpose max may_share_memory mean median meshgrid min min_scalar_type mintypecode
    moveaxis nan_to_num nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin
    nanpercentile nanprod nanquantile nanstd nansum nanvar ndim nonzero ones ones_like outer
    packbits pad partition percentile piecewise place poly polyadd polyder polydiv polyfit polyint
    polymul polysub polyval prod promote_types ptp put put_along_axis putmask quantile ravel
    ravel_multi_index real real_if_close repeat require reshape resize result_type roll rollaxis
    roots rot90 round row_stack searchsorted select setdiff1d setxor1d shape shares_memory sinc size
    sort sort_complex split squeeze stack std sum swapaxes take take_along_axis tensordot tile trace
    transpose trapezoid trapz tri tril tril_indices tril_indices_from trim_zeros triu triu_indices
    triu_indices_from union1d unique unique_all unique_counts unique_inverse unique_values
    unpackbits unravel_index unstack unwrap vander var vdot vsplit vstack where zeros
    zeros_like""".split()
_OF_FFT = """fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2
    irfftn rfft rfft2 rfftfreq rfftn""".split()
_OF_LINALG = """cholesky cond det eig eigh eigvals eigvalsh inv lstsq matmul matrix_norm
    matrix_power matrix_rank multi_dot norm pinv qr slogdet solve svd svdvals tensorinv tensorsolve
    vecdot vector_norm""".split()
_OF_LIB = """arccos arcsin arctanh as_strided byte_bounds log log10 log2 logn normalize_axis_index
    normalize_axis_tuple power sliding_window_view sqrt""".split()
_BEHIND_THOSE = """_insert _monotonicity _place _unique_hash c_einsum correlate2
    interp_complex""".split()
FUNCTIONS = frozenset(_OF_NUMPY + _OF_FFT + _OF_LINALG + _OF_LIB + _BEHIND_THOSE)

_OF_ARRAYS = """__array__ __copy__ __deepcopy__ all any argmax argmin argpartition argsort astype
    byteswap choose clip compress conj conjugate copy cumprod cumsum diagonal dot fill flatten
    getfield item max mean min nonzero partition prod ptp put ravel repeat reshape round
    searchsorted sort squeeze std sum swapaxes take to_device tobytes tolist trace transpose var
    view""".split()
_OF_SCALARS = """as_integer_ratio bit_count hex is_integer""".split()
_OF_CUPYS_ARRAYS = """get reduced_view scatter_add scatter_max scatter_min""".split()
METHODS = frozenset(_OF_ARRAYS + _OF_SCALARS + _OF_CUPYS_ARRAYS)
