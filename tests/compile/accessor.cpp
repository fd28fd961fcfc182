// PyTorch's packed accessors, and a tensor's sizes in a scope.
#include <ATen/core/Tensor.h>

#include <cuctx/adapters/torch.hpp>

template <class T>
struct restricted {
  using PtrType = T* __restrict__;
};
using narrow = at::PackedTensorAccessor32<float, 2, restricted>;
using wide = at::PackedTensorAccessor64<at::Half, 1>;
static_assert(cuctx::detail::is_adapted<narrow> && cuctx::detail::is_adapted<wide>);

void kernel(narrow, wide);

void use(const at::Tensor& x) {
  CUCTX_SCOPE("use", x.sizes());
  CUCTX_TORCH_LAUNCH(kernel, {1, 1}, x.packed_accessor32<float, 2, restricted>(),
                     x.packed_accessor64<at::Half, 1>());
}
