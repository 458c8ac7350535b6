"""What ``theano`` lacks on purpose, with what to use instead."""

_CUDA = "Write the Op with a method perform. For a GPU, set BRICKUTILS_BACKEND=jax."
_C = "C code is not compiled. Subclass theano.Op, and give it a method perform."
_REWRITES = "Each back end chooses its own rewrites. For yours, see pytensor.graph.rewriting."
_DRAWS = "Use the methods of theano.tensor.shared_randomstreams.RandomStreams."
_CONVOLUTION = "Use theano.tensor.nnet.conv2d, conv3d or conv2d_transpose."
_POOLING = "Use theano.tensor.signal.pool.pool_2d, and theano.grad for its gradient."
_PROFILE = "Set BRICKUTILS_PROFILE=1, or pass profile=True to theano.function."


def _each(module: str, names: str, advice: str) -> dict[str, str]:
    return {f"theano.{module}.{name}".replace("..", "."): advice for name in names.split()}


LEFT_OUT: dict[str, str] = {
    **_each("", "ProfileMode", _PROFILE),
    **_each("", "scan_checkpoints", "Use theano.scan, which keeps the states of all steps."),
    **_each("", "sparse_grad", "Index without it: the gradient is the same, and dense."),
    **_each("", "function_dump", "Pickle the inputs and the outputs of the function."),
    **_each("", "CLinker OpWiseCLinker DualLinker PerformLinker", "Set BRICKUTILS_BACKEND."),
    **_each("", "d3viz.*", "Use theano.printing.pydotprint, or brickutils.debug.report."),
    **_each("compile", "ProfileMode profilemode.*", _PROFILE),
    **_each("compat", "six.*", "Import six itself."),
    **_each("compile", "pfunc.*", "Use theano.function."),
    **_each("gof", "COp OpenMPOp ParamsType EnumList CEnumType cc.* cmodule.*", _C),
    **_each("gof", "compilelock.* compiledir.*", "Nothing is locked, so remove its use."),
    **_each("gof", "Optimizer LocalOptimizer EquilibriumDB SequenceDB", _REWRITES),
    **_each("gof", "optdb.* toolbox.*", _REWRITES),
    **_each("gof", "link.* vm.*", "Set BRICKUTILS_BACKEND, or use theano.compile.MonitorMode."),
    **_each("gof.op", "COp OpenMPOp", _C),
    **_each("gof.op", "get_debug_values", "Use get_test_value, or brickutils.debug.probe."),
    **_each("gof.opt", "Optimizer LocalOptimizer PatternSub OpSub TopoOptimizer", _REWRITES),
    **_each("gpuarray", "GpuArrayType type.* opt.* elemwise.* blas.* ctc.* fft.*", _CUDA),
    **_each("gpuarray.dnn", "RNNBlock", "Use the bricks LSTM or GatedRecurrent, which are fused."),
    **_each("misc", "pkl_utils.*", "Use blocks.serialization, or pickle."),
    **_each("misc", "pycuda_init.* pycuda_utils.* gnumpy_utils.*", _CUDA),
    **_each("sandbox", "gpuarray.*", "Use theano.gpuarray."),
    **_each("sandbox", "multinomial.*", "Use MRG_RandomStreams.multinomial."),
    **_each("sandbox", "fourier.*", "Use theano.tensor.fft."),
    **_each("sandbox.cuda", "GpuOp CudaNdarray CudaNdarrayType CudaNdarraySharedVariable", _CUDA),
    **_each("sandbox.cuda", "opt.* nvcc_compiler.* cuda_ndarray.*", _CUDA),
    **_each("sandbox.rng_mrg", "GPU_mrg_uniform", _DRAWS),
    **_each("sandbox.cuda.type", "CudaNdarrayType", _CUDA),
    **_each("sandbox.cuda.var", "CudaNdarrayVariable CudaNdarraySharedVariable", _CUDA),
    **_each("sandbox.cuda", "fftconv.*", _CONVOLUTION),
    **_each("sandbox.cuda.basic_ops", "GpuFromHost HostFromGpu GpuContiguous GpuElemwise", _CUDA),
    **_each("sandbox.cuda.basic_ops", "GpuAllocEmpty", "Use gpu_alloc_empty."),
    **_each("sandbox.cuda.blas", "GpuCorrMM_gradInputs GpuCorrMM_gradWeights", _CONVOLUTION),
    **_each("sandbox.cuda.dnn", "GpuDnnPool GpuDnnPoolDesc GpuDnnPoolGrad", _POOLING),
    **_each("sandbox.cuda.dnn", "GpuDnnSoftmax", "Use theano.tensor.nnet.softmax."),
    **_each("sparse", "sandbox.*", "Use theano.sparse, or dense tensors."),
    **_each("tensor", "topk argtopk topk_and_argtopk", "Slice the result of sort or argsort."),
    **_each("tensor", "MaxAndArgmax", "Use max_and_argmax."),
    **_each("tensor", "Flatten Mean", "Use the functions flatten and mean."),
    **_each("tensor", "inplace.*", "Use the ordinary functions: the back end works in place."),
    **_each("tensor", "blas.*", "Use dot or batched_dot: the back end calls BLAS."),
    **_each("tensor", "io.*", "Load the array with NumPy, into a shared variable."),
    **_each("tensor", "fourier.*", "Use theano.tensor.fft."),
    **_each("tensor", "randomstreams.*", _DRAWS),
    **_each("tensor.extra_ops", "CumsumOp CumprodOp", "Use cumsum or cumprod."),
    **_each("tensor.nnet", "conv3D convTransp3D Conv3D.* corr.* corr3d.*", _CONVOLUTION),
    **_each("tensor.nnet", "ctc.*", "It needed warp-ctc. Write the forward recursion with scan."),
    **_each("tensor.nnet", "blocksparse.*", "Index the blocks, and use batched_dot."),
    "theano.tensor.nnet.separable_conv2d": "Use conv2d with num_groups, then with 1x1 filters.",
    **_each("tensor.nnet", "Softmax SoftmaxGrad LogSoftmax", "Use softmax or logsoftmax."),
    **_each("tensor.raw_random", "RandomFunction uniform normal binomial multinomial", _DRAWS),
    **_each("tensor.raw_random", "random_integers permutation choice poisson", _DRAWS),
    **_each("tensor.signal.downsample", "DownsampleFactorMaxGrad", _POOLING),
    **_each("tensor.signal.pool", "MaxPoolGrad AveragePoolGrad", _POOLING),
    **_each("tensor.slinalg", "Cholesky Solve Expm", "Use cholesky, solve or expm."),
    **_each("tests.unittest_tools", "InferShapeTester", "Compare the shapes with NumPy's."),
}
