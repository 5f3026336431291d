#include <tenon/draft/cpu_code.hpp>
#include <tenon/kind_services.hpp>

#include "cuda/cpu_functions.hpp"
#include "cuda/device.hpp"
#include "cuda/kinds.hpp"
#include "cuda/passes.hpp"
#include "cuda/streams.hpp"

namespace cuda = tenon::cuda;

TENON_COMPONENTS(
    tenon::pass<cuda::choose_card>("cuda"), tenon::pass<cuda::bind_threads>("bind-threads"),
    tenon::pass<cuda::legalize>("legalize-cuda"), tenon::pass<cuda::split_kernels>("split-kernels"),
    tenon::codegen<cuda::generate>("cuda"), tenon::importer<cuda::import_compiled>("ptx"),
    tenon::device<cuda::CudaInstance>("cuda"), cuda::streams_service("cuda"),
    tenon::expander<cuda::expand_fill_fragment>(cuda::kFillFragment),
    tenon::expander<cuda::expand_matrix_transfer>(cuda::kLoadMatrix),
    tenon::expander<cuda::expand_matrix_transfer>(cuda::kStoreMatrix),
    tenon::expander<cuda::expand_wmma>(cuda::kWmma), tenon::expander<cuda::expand_mma>(cuda::kMma),
    tenon::expander<cuda::expand_ldmatrix>(cuda::kLdmatrix),
    tenon::expander<cuda::expand_cp_async>(cuda::kCpAsync),
    tenon::expander<cuda::expand_commit_group>(cuda::kCommitGroup),
    tenon::expander<cuda::expand_wait_group>(cuda::kWaitGroup),
    tenon::expander<cuda::expand_shuffle>(cuda::kShuffle),
    tenon::expander<cuda::expand_shuffle>(cuda::kShuffleUp),
    tenon::expander<cuda::expand_shuffle>(cuda::kShuffleDown),
    tenon::expander<cuda::expand_shuffle>(cuda::kShuffleXor),
    tenon::expander<cuda::expand_active_mask>(cuda::kActiveMask),
    tenon::expander<cuda::expand_on_cpu>(tenon::gpu::kOnCpu),
    tenon::expander<cuda::expand_launch>(tenon::gpu::kCallOnCpu),
    tenon::expander<cuda::expand_launch>(cuda::kLaunch));
