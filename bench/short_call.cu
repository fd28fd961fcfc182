// A short call of a PyTorch extension, shaped like a causal convolution's: seven tensors, and a struct of 33
// fields. `bare` is the same call without cuctx.
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/csrc/utils/pybind.h>

#include <cuctx/adapters/torch.hpp>

struct convolution {
  int batch, channels, length, width;
  bool has_activation;
  std::uint32_t x_batch_stride, x_channel_stride, x_step_stride;
  std::uint32_t weight_channel_stride, weight_step_stride;
  std::uint32_t out_batch_stride, out_channel_stride, out_step_stride;
  std::uint32_t mask_batch_stride, mask_step_stride;
  std::uint32_t first_batch_stride, first_channel_stride, first_step_stride;
  std::uint32_t last_batch_stride, last_channel_stride, last_step_stride;
  int state_length, padding;
  float scale;
  const float *x, *weight, *bias, *mask, *first_state;
  float *last_state, *out;
  const int *offsets, *state_indices;
};
CUCTX_DESCRIBE(convolution, batch, channels, length, width, has_activation, x_batch_stride, x_channel_stride,
               x_step_stride, weight_channel_stride, weight_step_stride, out_batch_stride, out_channel_stride,
               out_step_stride, mask_batch_stride, mask_step_stride, first_batch_stride, first_channel_stride,
               first_step_stride, last_batch_stride, last_channel_stride, last_step_stride, state_length,
               padding, scale, x, weight, bias, mask, first_state, last_state, out, offsets, state_indices);

namespace {

__global__ void convolve(convolution p) {
  const unsigned batch = blockIdx.x, channel = blockIdx.y, step = threadIdx.x;
  const float* row = p.x + batch * p.x_batch_stride + channel * p.x_channel_stride;
  float sum = p.bias[channel];
  for (unsigned back = 0; back < static_cast<unsigned>(p.width) && back <= step; ++back)
    sum += p.weight[channel * p.weight_channel_stride + back] * row[step - back];
  p.out[batch * p.out_batch_stride + channel * p.out_channel_stride + step] =
      sum * p.mask[batch * p.mask_batch_stride + step];
}

template <bool IsWrapped>
at::Tensor forward(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                   const at::Tensor& mask, const at::Tensor& first_state, const at::Tensor& last_state) {
  for (const at::Tensor* t : {&x, &weight, &bias, &mask, &first_state, &last_state})
    TORCH_CHECK(t->is_cuda() && t->scalar_type() == at::kFloat, "each tensor must be float32, on a GPU");
  const c10::cuda::CUDAGuard guard(x.device());
  const at::Tensor out = at::empty_like(x);
  const auto size = [](const at::Tensor& t, int d) { return static_cast<int>(t.size(d)); };
  const auto stride = [](const at::Tensor& t, int d) { return static_cast<std::uint32_t>(t.stride(d)); };
  // clang-format off
  const convolution p{
      size(x, 0), size(x, 1), size(x, 2), size(weight, 1), false,
      stride(x, 0), stride(x, 1), stride(x, 2), stride(weight, 0), stride(weight, 1),
      stride(out, 0), stride(out, 1), stride(out, 2), stride(mask, 0), stride(mask, 1),
      stride(first_state, 0), stride(first_state, 1), stride(first_state, 2),
      stride(last_state, 0), stride(last_state, 1), stride(last_state, 2), size(last_state, 2), 0, 1,
      x.data_ptr<float>(), weight.data_ptr<float>(), bias.data_ptr<float>(), mask.data_ptr<float>(),
      first_state.data_ptr<float>(), last_state.data_ptr<float>(), out.data_ptr<float>(), nullptr, nullptr};
  // clang-format on
  const dim3 grid(p.batch, p.channels);
  cudaStream_t stream = c10::cuda::getCurrentCUDAStream();
  if constexpr (IsWrapped) {
    CUCTX_SCOPE("convolution", x, weight, bias, mask, first_state, last_state, out);
    CUCTX_LAUNCH(convolve, {grid, p.length, 0, stream}, p);
  } else {
    convolve<<<grid, p.length, 0, stream>>>(p);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
  }
  return out;
}

template <cuctx::mode Mode, class... Tensors>
at::Tensor in_mode(const Tensors&... tensors) {
  const cuctx::mode_guard guard{Mode};
  return forward<true>(tensors...);
}

}  // namespace

PYBIND11_MODULE(TORCH_EXTENSION_NAME, python) {
  using t = at::Tensor;
  python.def("bare", forward<false>);
  python.def("record", in_mode<cuctx::mode::record, t, t, t, t, t, t>);
  python.def("trace", forward<true>);
}
