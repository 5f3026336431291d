#include <tenon/kind_services.hpp>

#include "cuda/device.hpp"
#include "cuda/kinds.hpp"
#include "cuda/passes.hpp"

namespace cuda = tenon::cuda;

TENON_PLUGIN(R"toml(
name = "cuda"
version = "0.1.0"
help = "CUDA and HIP source, the GPU's instructions, and the device that launches kernels."

[pass.bind-threads]
help = "Inlines calls, gives each kernel one index for each axis, and lowers cross-thread reductions."
provides = ["target"]

[pass.legalize-cuda]
help = "Makes a vector access that may be misaligned go lane by lane, and gives each wmma its shape."
provides = ["cuda-legal"]

[pass.split-kernels]
help = "Makes each kernel a func of its own, which the host launches."
requires = ["merged-shared"]
provides = ["kernels"]

[codegen.cuda]
help = "Writes PREFIX.cu with the kernels and a C launcher, PREFIX.h, and TVM's launch metadata."
requires = ["kernels", "cuda-legal"]
options.prefix = { type = "string", default = "model", help = "Starts the names of the files and of all that they export." }
options.language = { type = "string", default = "cuda", choices = ["cuda", "hip"], help = "hip writes PREFIX.hip instead." }
options.layout = { type = "string", default = "v0.21", choices = ["v0.20", "v0.21"], help = "The layout of PREFIX.tvm_module: TVM's up to v0.20, or from v0.21." }

[importer.ptx]
help = "Reads a device module that TVM saved: code beside its .tvm_meta.json, or the binary form."
extensions = [".ptx", ".cubin", ".tvm_module"]
pipeline = "cuda"
options.kernel = { type = "string", default = "", help = "The kernel to launch, if there are several." }
options.args = { type = "strings", default = [], help = "Each argument: in:DTYPE[m][n], out:DTYPE[m], an integer such as n+1, or in for a scalar input." }
options.launch = { type = "strings", default = [], help = "An integer for each launch parameter that takes one, in order." }

[device.cuda]
help = "Compiles with NVRTC, and launches through the CUDA driver."
options.nvrtc = { type = "string", default = "", help = "NVRTC's library; if empty, sought in $CUDA_HOME and by the system." }
options.flags = { type = "strings", default = [], help = "Further arguments for NVRTC." }
options.architecture = { type = "string", default = "compute_80", help = "What --precompile builds: PTX for compute_NN, a cubin for sm_NN." }

[kind."cuda.fill_fragment"]
category = "stmt"
signature = "fragment: ptr!w, m: int, n: int, k: int, index: index, value: number"
spellings = ["T.tvm_fill_fragment"]
services = ["tenon.expander/1"]
help = "Sets every element of a wmma fragment."

[kind."cuda.load_matrix"]
category = "stmt"
signature = "fragment: ptr!w, m: int, n: int, k: int, index: index, pointer: ptr!r, stride: index, layout: str"
spellings = ["T.tvm_load_matrix_sync"]
services = ["tenon.expander/1"]
help = "A warp loads a wmma fragment."

[kind."cuda.store_matrix"]
category = "stmt"
signature = "fragment: ptr!r, m: int, n: int, k: int, index: index, pointer: ptr!w, stride: index, layout: str"
spellings = ["T.tvm_store_matrix_sync"]
services = ["tenon.expander/1"]
help = "A warp stores a wmma accumulator."

[kind."cuda.wmma"]
category = "stmt"
signature = "d: ptr!w, d_index: index, a: ptr!r, a_index: index, b: ptr!r, b_index: index, c: ptr!r, c_index: index; m: int = 16"
spellings = ["T.tvm_mma_sync"]
services = ["tenon.expander/1"]
help = "D = A B + C on wmma fragments of m rows."

[kind."cuda.mma"]
category = "stmt"
signature = "dtype: dtype, shape: str, a_layout: str, b_layout: str, a_dtype: str, b_dtype: str, c_dtype: str, a: ptr!r, a_offset: index, b: ptr!r, b_offset: index, c: ptr, c_offset: index, saturate: flag"
spellings = ["T.ptx_mma", "T.ptx.mma.legacy"]
services = ["tenon.expander/1"]
help = "mma.sync: C += A B on each thread's registers."

[kind."cuda.ldmatrix"]
category = "stmt"
signature = "dtype: dtype, transpose: flag, count: int, width: str, local: ptr!w, local_offset: index, shared: ptr!r, shared_offset: index"
spellings = ["T.ptx_ldmatrix", "T.ptx.ldmatrix_legacy"]
services = ["tenon.expander/1"]
help = "A warp loads 8x8 matrices, a row from each lane's address."

[kind."cuda.cp_async"]
category = "stmt"
signature = "dtype: dtype, shared: ptr!w, shared_offset: index, source: ptr!r, source_offset: index, bytes: int, valid: cond?"
spellings = ["T.ptx_cp_async", "T.ptx.cp_async.legacy"]
services = ["tenon.expander/1"]
help = "Starts a copy into shared memory; of zeros unless it is valid."

[kind."cuda.commit_group"]
category = "stmt"
spellings = ["T.ptx_commit_group", "T.ptx.cp_async.commit_group"]
services = ["tenon.expander/1"]
help = "Makes a group of the thread's copies since the last commit."

[kind."cuda.wait_group"]
category = "stmt"
signature = "left: int"
spellings = ["T.ptx_wait_group", "T.ptx.cp_async.wait_group"]
services = ["tenon.expander/1"]
help = "Finishes all but so many of the thread's newest groups."

[kind."cuda.shuffle"]
category = "expr"
type = "=value"
signature = "mask: index, value: expr, lane: index, width: index, warp_size: index"
spellings = ["T.tvm_warp_shuffle"]
services = ["tenon.expander/1"]
help = "The value of a lane."

[kind."cuda.shuffle_up"]
category = "expr"
type = "=value"
signature = "mask: index, value: expr, lane: index, width: index, warp_size: index"
spellings = ["T.tvm_warp_shuffle_up"]
services = ["tenon.expander/1"]
help = "The value of the lane so many below."

[kind."cuda.shuffle_down"]
category = "expr"
type = "=value"
signature = "mask: index, value: expr, lane: index, width: index, warp_size: index"
spellings = ["T.tvm_warp_shuffle_down"]
services = ["tenon.expander/1"]
help = "The value of the lane so many above."

[kind."cuda.shuffle_xor"]
category = "expr"
type = "=value"
signature = "mask: index, value: expr, lane: index, width: index, warp_size: index"
spellings = ["T.tvm_warp_shuffle_xor"]
services = ["tenon.expander/1"]
help = "The value of the lane whose number differs in these bits."

[kind."cuda.active_mask"]
category = "expr"
type = "uint32"
spellings = ["T.tvm_warp_activemask"]
services = ["tenon.expander/1"]
help = "The lanes that reach this together."

[kind."cuda.allreduce"]
category = "stmt"
signature = "operands: any*"
spellings = ["T.tvm_thread_allreduce"]
help = "Combines values across threads; bind-threads lowers it."

[kind."cuda.launch"]
category = "stmt"
signature = "kernel: any, args: [expr]!n, values: [index], reads: [ptr]!r, writes: [ptr]!w; launch_param_tags: [str], buffers: list?"
spellings = ["T.cuda.launch"]
services = ["tenon.expander/1"]
help = "Launches a kernel with its arguments, then a value for each of its tags."
)toml",
             tenon::pass<cuda::bind_threads>("bind-threads"),
             tenon::pass<cuda::legalize>("legalize-cuda"),
             tenon::pass<cuda::split_kernels>("split-kernels"),
             tenon::codegen<cuda::generate>("cuda"), tenon::importer<cuda::import_compiled>("ptx"),
             tenon::device<cuda::CudaInstance>("cuda"),
             tenon::expander<cuda::expand_fill_fragment>(cuda::kFillFragment),
             tenon::expander<cuda::expand_matrix_transfer>(cuda::kLoadMatrix),
             tenon::expander<cuda::expand_matrix_transfer>(cuda::kStoreMatrix),
             tenon::expander<cuda::expand_wmma>(cuda::kWmma),
             tenon::expander<cuda::expand_mma>(cuda::kMma),
             tenon::expander<cuda::expand_ldmatrix>(cuda::kLdmatrix),
             tenon::expander<cuda::expand_cp_async>(cuda::kCpAsync),
             tenon::expander<cuda::expand_commit_group>(cuda::kCommitGroup),
             tenon::expander<cuda::expand_wait_group>(cuda::kWaitGroup),
             tenon::expander<cuda::expand_shuffle>(cuda::kShuffle),
             tenon::expander<cuda::expand_shuffle>(cuda::kShuffleUp),
             tenon::expander<cuda::expand_shuffle>(cuda::kShuffleDown),
             tenon::expander<cuda::expand_shuffle>(cuda::kShuffleXor),
             tenon::expander<cuda::expand_active_mask>(cuda::kActiveMask),
             tenon::expander<cuda::expand_launch>(cuda::kLaunch));
