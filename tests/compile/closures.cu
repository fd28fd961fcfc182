// Extended lambdas as arguments. It needs --extended-lambda, and no GPU to run.
#include <cuctx/cuctx.hpp>
#include <cuctx/detail/collect/items.hpp>

namespace detail = cuctx::detail;

template <class Closure>
__global__ void apply(Closure closure) {
  closure();
}

template <class Closure>
bool holds_only(const Closure& closure, const float* data) {
  if (data == nullptr) CUCTX_LAUNCH(apply<Closure>, {1, 1}, closure);
  char buffer[detail::max_argument_bytes];
  detail::wire_writer out(buffer, sizeof buffer);
  detail::write_data<true>(out, "closure", closure);
  std::vector<cuctx::argument_info> read;
  std::vector<cuctx::tensor_info> tensors;
  detail::read_items(detail::wire_reader({buffer, out.size()}), nullptr, 0, read, tensors);
  return read.at(0).is_closure && read[0].addresses.size() == 1 &&
         read[0].addresses[0].address == reinterpret_cast<std::uintptr_t>(data);
}

int main() {
  auto* data = reinterpret_cast<float*>(std::uintptr_t{0x7f0000000000});
  const auto on_device = [=] __device__() { *data = 1; };
  const auto anywhere = [=] __host__ __device__() { *data = 1; };
  return holds_only(on_device, data) && holds_only(anywhere, data) ? 0 : 1;
}
