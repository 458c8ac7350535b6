"""Which names each module of ``theano`` offers."""

from brickutils.compat._entries import native


def _own(*entries: str) -> list[str]:
    return native(*(f"compat._theano.{entry}" for entry in entries))


# What changes in this process when the package is first imported.
ADAPTERS = _own(
    "tensor.methods:restore_methods",
    "graph.operations:honour_grad",
    "tensor.streams:adapt",
    "tensor.extrema:offer_methods",
    "tensor.random_states:accept_states",
    "graph.inner:offer_steps",
)

_NODES = ["pytensor.graph.basic:Apply Variable Constant", "pytensor.graph.type:Type"]
_OP = _own("graph.operations:Op PureOp=Op")
_FUNCTION = _own("graph.modes:function")
_SCAN = _own("graph.looping:scan")
_SHARED = ["pytensor.compile.sharedvalue:SharedVariable", *_own("tensor.variables:shared")]
_IO = ["pytensor:Out", *_own("tensor.variables:In Param")]
_MODES = _own("graph.modes:Mode FAST_RUN FAST_COMPILE predefined_modes get_mode get_default_mode")
_CONFIG = _own("configuration:config change_flags")
_VIEWS = _own("graph.looping:map reduce foldl foldr")
_UPDATES = _own("graph.looping:OrderedUpdates")
_CLONE = _own("graph.walking:clone")
_INNER = _own("graph.inner:ops_with_inner_function")
_UNTIL = ["pytensor.scan.utils:until"]
_GRAPH = ["pytensor.graph.fg:FunctionGraph", "pytensor.graph.utils:MissingInputError"]
_GENERIC = ["pytensor.link.c.type:Generic generic"]
_REWRITES = _own("graph.rewrites:local_optimizer OpRemove")
_FUNCTION_MODULE = [
    "pytensor.compile.executor:Function",
    "pytensor.compile:UnusedInputError FunctionMaker",
]
_COMPILE_OPS = [
    "pytensor.compile.ops:view_op DeepCopyOp deep_copy_op",
    "pytensor.tensor.shape:Shape Shape_i SpecifyShape shape specify_shape",
    *_own("graph.operations:as_op FromFunctionOp ViewOp", "tensor.broadcasting:Rebroadcast"),
]
_DERIVATIVES = native("engine:grad") + _own("graph.gradients:Rop Lop jacobian hessian verify_grad")

_TYPE = ["pytensor.tensor.type", *_own("tensor.variables:TensorType Tensor=TensorType")]
_ELEMWISE = [
    "pytensor.tensor.elemwise:Elemwise CAReduce",
    *_own("tensor.broadcasting:DimShuffle"),
    "pytensor.tensor.math:Sum Prod",
]
_SUBTENSOR = [
    "pytensor.tensor.subtensor:Subtensor IncSubtensor AdvancedSubtensor AdvancedIncSubtensor",
    *_own("tensor.vintages:set_subtensor inc_subtensor take"),
]
_TENSOR = [
    "pytensor.tensor.type:all_dtypes complex_dtypes continuous_dtypes discrete_dtypes",
    "pytensor.tensor.type:float_dtypes int_dtypes integer_dtypes uint_dtypes",
    "pytensor.tensor",
    "pytensor.tensor:sgn=sign abs_=abs inv=reciprocal",
    "pytensor.tensor:get_scalar_constant_value=get_underlying_scalar_constant_value",
    "pytensor.tensor.basic:Alloc AllocEmpty ARange Eye Join Split MakeVector make_vector",
    "pytensor.tensor.exceptions:NotScalarConstantError ShapeError",
    "pytensor.tensor.math:Dot Argmax",
    "pytensor.tensor.shape:Reshape Shape SpecifyShape",
    "pytensor.tensor.sharedvar:TensorSharedVariable",
    "pytensor.tensor.variable:_tensor_py_operators",
    "pytensor.gradient:consider_constant=zero_grad numeric_grad",
    "pytensor.graph.basic:Apply",
    "builtins:AsTensorError=TypeError",
    "theano:compile gof",
    *_ELEMWISE + _SUBTENSOR + _DERIVATIVES,
    *_own("configuration:config", "graph.operations:Op"),
    *native("engine._ops.expressions:batched_tensordot", "debug:pprint"),
    *_own(
        "tensor.variables:constant as_tensor_variable as_tensor=as_tensor_variable alloc",
        "tensor.variables:TensorType Tensor=TensorType tensor shared _shared=shared",
        "tensor.variables:scalar vector matrix row col tensor3 tensor4 tensor5 tensor6 tensor7",
        "tensor.vintages:round iround isnan isinf dot tensordot cumsum",
        "tensor.broadcasting:addbroadcast unbroadcast patternbroadcast Rebroadcast",
        "tensor.functions:batched_dot flatten stack reshape split tile mean extract_constant",
        "tensor.functions:_tensordot_as_dot=tensordot_as_dot",
        "tensor.extrema:max min argmax argmin max_and_argmax",
    ),
]
_NLINALG = [
    "pytensor.tensor.linalg:matrix_inverse MatrixInverse pinv det Det eig eigh svd",
    "pytensor.tensor.linalg:lstsq matrix_power matrix_dot norm tensorinv tensorsolve",
    "pytensor.tensor:trace diag extract_diag=diagonal alloc_diag=diag",
    *_own("tensor.functions:qr"),
]
_SLINALG = [
    "pytensor.tensor.linalg:cholesky solve eigvalsh kron expm",
    *_own("tensor.functions:solve_lower_triangular solve_upper_triangular"),
]
_SIGM = [
    "pytensor.tensor:sigmoid softplus ultra_fast_sigmoid=sigmoid",
    *_own("nnet.functions:hard_sigmoid"),
]
_NNET = _SIGM + _own(
    "nnet.functions:relu elu selu softsign softmax softmax_op=softmax softmax_graph=softmax",
    "nnet.functions:logsoftmax logsoftmax_op=logsoftmax softmax_with_bias",
    "nnet.functions:binary_crossentropy sigmoid_binary_crossentropy categorical_crossentropy",
    "nnet.functions:crossentropy_categorical_1hot=categorical_crossentropy confusion_matrix",
    "nnet.functions:crossentropy_softmax_1hot crossentropy_softmax_1hot_with_bias h_softmax",
)
_BN = _own("nnet.normalization:batch_normalization")
_POOL = _own("nnet.pooling:pool_2d pool_3d=pool_2d max_pool_2d_same_size Pool")
_NEIGHBOURS = _own("nnet.pooling:images2neibs neibs2images")
_SCALAR = [
    "pytensor.scalar",
    "pytensor.scalar:Scalar=ScalarType sgn=sign abs_=abs inv=reciprocal",
    *_own("graph.operations:ScalarOp UnaryScalarOp BinaryScalarOp upcast_out same_out"),
    *_own("graph.operations:upgrade_to_float upgrade_to_float_no_complex same_out_nocomplex"),
]
_SPARSE = [
    "pytensor.sparse",
    "pytensor.sparse.type:SparseType=SparseTensorType",
    "pytensor.sparse.variable:SparseVariable SparseConstant",
]
_TRANSFERS = _own(
    "nnet.cuda:gpu_contiguous=in_place gpu_from_host=in_place host_from_gpu=in_place",
    "nnet.cuda:as_cuda_ndarray_variable=in_place as_gpuarray_variable=in_place gpu_alloc_empty",
)
_DNN = _TRANSFERS + _own(
    "nnet.cuda:dnn_available dnn_present=dnn_available dnn_conv dnn_conv3d dnn_pool",
    "nnet.cuda:GpuDnnConvDesc GpuDnnConv GpuDnnConvGradI GpuDnnConvGradW",
    "nnet.normalization:dnn_batch_normalization_train=batch_normalization_train",
    "nnet.normalization:dnn_batch_normalization_test=batch_normalization_test",
)
_PRINTERS = native(
    "debug:pp pprint PPrinter PrinterState OperatorPrinter PatternPrinter FunctionPrinter",
    "debug:MemberPrinter IgnorePrinter LeafPrinter DefaultPrinter",
    "debug:debugprint min_informative_str Print pydotprint pydotprint_variables default_colorCodes",
    "debug:var_descriptor position_independent_str hex_digest",
    "compat._theano.configuration:pydot_imported",
)
# These hold only other modules, or stand-ins.
_BARE = "misc", "sandbox", "sandbox.cuda.type", "sandbox.cuda.var", "tensor.signal", "tests"

MODULES = {
    **{f"theano.{name}": [] for name in _BARE},
    "theano": [
        *_NODES + _OP + _IO + _CONFIG + _VIEWS + _UPDATES + _CLONE + _FUNCTION + _SCAN,
        "pytensor.gradient:subgraph_grad",
        "pytensor.graph.fg:FunctionGraph",
        *_GENERIC,
        *_own("tensor.vintages:dot"),
        "pytensor.tensor:get_scalar_constant_value=get_underlying_scalar_constant_value",
        *native("engine:grad", "debug:pp pprint dprint=debugprint"),
        *_own("configuration:__version__=version", "tensor.variables:shared _asarray=asarray"),
        *_own("graph.modes:Mode", "graph.gradients:Rop Lop", "graph.operations:as_op OpFromGraph"),
    ],
    "theano.compile": [
        *_FUNCTION + _FUNCTION_MODULE + _SHARED + _IO + _MODES + _COMPILE_OPS,
        *_own("graph.operations:OpFromGraph", "graph.modes:DebugMode MonitorMode"),
        "pytensor.compile:ProfileStats optdb",
    ],
    "theano.compile.builders": _own("graph.operations:OpFromGraph"),
    "theano.compile.debugmode": _own("graph.modes:DebugMode"),
    "theano.compile.function": _FUNCTION,
    "theano.compile.function_module": _FUNCTION_MODULE,
    "theano.compile.io": _IO,
    "theano.compile.mode": [*_MODES, "pytensor.compile:optdb"],
    "theano.compile.monitormode": _own("graph.modes:MonitorMode"),
    "theano.compile.nanguardmode": _own("graph.modes:NanGuardMode"),
    "theano.compile.ops": _COMPILE_OPS,
    "theano.compile.profiling": ["pytensor.compile:ProfileStats"],
    "theano.compile.sharedvalue": _SHARED,
    "theano.configdefaults": _CONFIG,
    "theano.configparser": _CONFIG,
    "theano.gof": [
        *_NODES + _OP + _GRAPH + _GENERIC + _REWRITES + _INNER,
        "pytensor.graph.utils:MethodNotDefined",
        "pytensor.link.basic:Container",
    ],
    "theano.gof.fg": _GRAPH,
    "theano.gof.graph": [
        "pytensor.graph.basic:Apply Variable Constant Node clone clone_get_equiv",
        *_own("graph.walking:ancestors inputs variables ops is_same_graph equal_computations"),
        *_own("graph.walking:io_toposort list_of_nodes=io_toposort"),
    ],
    "theano.gof.null_type": ["pytensor.graph.null_type:NullType null_type"],
    "theano.gof.op": [*_OP, *_INNER, *_own("graph.walking:get_test_value")],
    "theano.gof.opt": _REWRITES,
    "theano.gof.type": ["pytensor.graph.type:Type", *_GENERIC],
    "theano.gof.utils": ["pytensor.graph.utils:MethodNotDefined scratchpad=Scratchpad"],
    "theano.gpuarray": _TRANSFERS + _own("nnet.cuda:use pygpu_activated=available"),
    "theano.gpuarray.basic_ops": _TRANSFERS,
    "theano.gpuarray.dnn": _DNN,
    "theano.gradient": [
        "pytensor.gradient",
        "pytensor.gradient:consider_constant=zero_grad",
        *_DERIVATIVES,
        *_own("graph.gradients:format_as"),
    ],
    "theano.ifelse": ["pytensor:ifelse", *native("engine._versions:IfElse")],
    "theano.misc.ordered_set": ["pytensor.misc.ordered_set:OrderedSet"],
    "theano.misc.safe_asarray": _own("tensor.variables:_asarray=asarray"),
    "theano.compat": ["collections:OrderedDict", "builtins:izip=zip imap=map"],
    "theano.compat.python2x": ["collections:OrderedDict"],
    "theano.printing": ["pytensor.printing:greek special use_ascii", *_PRINTERS],
    "theano.sandbox.cuda": _TRANSFERS
    + _own("nnet.cuda:use register_opt cuda_available=available cuda_enabled=available"),
    "theano.sandbox.cuda.basic_ops": _TRANSFERS,
    "theano.sandbox.cuda.blas": _own(
        "nnet.cuda:GpuCorrMM GpuCorr3dMM", "tensor.functions:batched_dot"
    ),
    "theano.sandbox.cuda.dnn": _DNN,
    "theano.sandbox.cuda.rng_curand": _own("tensor.streams:CURAND_RandomStreams=RandomStreams"),
    "theano.sandbox.linalg": [*_NLINALG, *_SLINALG],
    "theano.sandbox.linalg.ops": [*_NLINALG, *_SLINALG],
    "theano.sandbox.neighbours": _NEIGHBOURS,
    "theano.sandbox.rng_mrg": _own("tensor.streams:MRG_RandomStreams"),
    "theano.sandbox.softsign": _own("nnet.functions:softsign"),
    "theano.scalar": _SCALAR,
    "theano.scalar.basic": _SCALAR,
    "theano.scalar.sharedvar": [
        "pytensor.tensor.sharedvar:ScalarSharedVariable=TensorSharedVariable"
    ],
    "theano.scan_module": [*_SCAN, *_VIEWS, *_CLONE, *_UNTIL],
    "theano.scan_module.scan": _SCAN,
    "theano.scan_module.scan_op": _own("graph.inner:Scan"),
    "theano.scan_module.scan_utils": [
        *_CLONE,
        *_UNTIL,
        *_own("graph.mapping:map_variables", "graph.walking:equal_computations"),
    ],
    "theano.scan_module.scan_views": _VIEWS,
    "theano.sparse": _SPARSE,
    "theano.sparse.basic": _SPARSE,
    "theano.tensor": _TENSOR,
    "theano.tensor.basic": _TENSOR,
    "theano.tensor.elemwise": _ELEMWISE,
    "theano.tensor.extra_ops": ["pytensor.tensor.extra_ops", *_own("tensor.vintages:cumsum")],
    "theano.tensor.fft": ["pytensor.tensor.fft:rfft irfft"],
    "theano.tensor.nlinalg": _NLINALG,
    "theano.tensor.nnet": _NNET + _own("nnet.convolution:conv2d conv2d_transpose conv3d") + _BN,
    "theano.tensor.nnet.abstract_conv": _own(
        "nnet.convolution:conv2d conv3d conv2d_grad_wrt_inputs conv2d_grad_wrt_weights",
        "nnet.convolution:AbstractConv2d AbstractConv2d_gradInputs AbstractConv2d_gradWeights",
        "nnet.convolution:AbstractConv3d AbstractConv3d_gradInputs",
        "nnet.convolution:get_conv_output_shape bilinear_upsampling causal_conv1d",
    ),
    "theano.tensor.nnet.bn": _BN
    + _own("nnet.normalization:batch_normalization_train batch_normalization_test"),
    "theano.tensor.nnet.conv": _own("nnet.convolution:conv2d ConvOp"),
    "theano.tensor.nnet.conv3d2d": _own("nnet.convolution:conv3d=conv3d_time_first"),
    "theano.tensor.nnet.neighbours": _NEIGHBOURS,
    "theano.tensor.nnet.nnet": _NNET,
    "theano.tensor.nnet.sigm": _SIGM,
    "theano.tensor.opt": [
        "pytensor.raise_op:Assert assert_op assert_=assert_op",
        "pytensor.tensor.basic:MakeVector make_vector",
        *_own("graph.rewrites:register_canonicalize=register register_specialize=register"),
        *_own("graph.rewrites:register_stabilize=register"),
    ],
    "theano.tensor.raw_random": [
        "pytensor.tensor.random.type:RandomStateType=RandomGeneratorType",
        *native("engine:RandomStreamsBase=RandomStream"),
    ],
    "theano.tensor.shared_randomstreams": [
        "pytensor.tensor.random.variable:RandomStateSharedVariable=RandomGeneratorSharedVariable",
        *_own("tensor.streams:RandomStreams"),
    ],
    "theano.tensor.sharedvar": [
        "pytensor.tensor.sharedvar:TensorSharedVariable ScalarSharedVariable=TensorSharedVariable",
        *_SHARED,
    ],
    "theano.tensor.signal.conv": _own("nnet.convolution:conv2d=signal_conv2d"),
    "theano.tensor.signal.downsample": _own(
        "nnet.pooling:max_pool_2d=pool_2d max_pool_2d_same_size DownsampleFactorMax=Pool"
    ),
    "theano.tensor.signal.pool": _POOL,
    "theano.tensor.slinalg": _SLINALG,
    # Importing these two puts them in the place of the functions of their names, which they call.
    "theano.tensor.sort": ["pytensor.tensor.sort:sort argsort SortOp ArgSortOp"],
    "theano.tensor.var": [
        "pytensor.tensor:var",
        "pytensor.tensor.variable:TensorVariable TensorConstant _tensor_py_operators",
    ],
    "theano.tensor.subtensor": _SUBTENSOR,
    "theano.tensor.type": _TYPE,
    "theano.tensor.xlogx": ["pytensor.tensor.xlogx:xlogx xlogy0"],
    "theano.tests.breakpoint": ["pytensor.breakpoint:PdbBreakpoint"],
    "theano.tests.unittest_tools": _own("graph.gradients:verify_grad"),
    "theano.typed_list": ["pytensor.typed_list"],
    "theano.updates": _UPDATES,
    "theano.version": _own("configuration:version full_version=version short_version=version"),
}
