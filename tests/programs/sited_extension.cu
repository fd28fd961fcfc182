// A PyTorch extension that trusts its indices.
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <cuctx/adapters/torch.hpp>

namespace {

__global__ void take_rows(const float* table, const std::int64_t* ids, float* out, std::int64_t width) {
  const std::int64_t place = blockIdx.x * blockDim.x + threadIdx.x;
  out[place] = table[ids[place] * width];  // site: extension
}

at::Tensor take(const at::Tensor& table, const at::Tensor& ids) {
  at::Tensor out = at::empty(ids.sizes(), table.options());
  CUCTX_TORCH_LAUNCH(take_rows, {ids.size(0), ids.size(1)}, table, ids, out, table.size(1));
  return out;
}

}  // namespace

TORCH_LIBRARY(sited, library) { library.def("take", take); }
