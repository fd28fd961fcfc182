// CUDA refused a launch. The codes differ between versions, so the rules compare it with the limits.
#pragma once

#include "rule.hpp"

CUCTX_DETAIL_COLD_BEGIN

constexpr const char* axis_name(int axis) { return axis == 0 ? "x" : axis == 1 ? "y" : "z"; }

inline const launch_info* refused_kernel(const evidence& e) {
  const int code = cuda_code(e);
  if (!is_one_of(code,
                 {cuda_error::invalid_value, cuda_error::invalid_configuration, cuda_error::out_of_resources,
                  cuda_error::cooperative_too_large, cuda_error::invalid_cluster}))
    return nullptr;
  if (e.blame.verdict != verdict::call || e.blame.launches.empty()) return nullptr;
  const launch_info& launch = e.blame.launches[0];
  return launch.kind == launch_kind::kernel ? &launch : nullptr;
}

/// Every device since sm_50 has these limits.
inline device_info limits_of(const evidence& e) {
  if (e.device) return *e.device;
  device_info common;
  common.max_grid[0] = INT32_MAX;
  common.max_grid[1] = common.max_grid[2] = 65535;
  common.max_threads = common.max_block[0] = common.max_block[1] = 1024;
  common.max_block[2] = 64;
  return common;
}

inline std::int64_t volume(const std::int64_t (&sizes)[3]) {
  std::uint64_t product = 1;
  for (const std::int64_t size : sizes) product = capped_product(product, size < 0 ? 0 : magnitude(size));
  return static_cast<std::int64_t>(product);
}

/// Where a count may have come from: " It equals dimension 1 of q bfloat16[1, 65536, 8, 128].", or nothing.
inline std::string origin_of(const launch_info& launch, std::int64_t count) {
  const std::vector<operand> operands = operands_of(launch);
  std::string origin = dimension_equal_to(operands, count);
  for (const operand& o : operands) {
    std::uint64_t product = 1;
    for (std::size_t d = 0; origin.empty() && o.tensor != nullptr && d < o.tensor->shape.size(); ++d) {
      product = capped_product(product, magnitude(o.tensor->shape[d]));
      if (product == magnitude(count))
        origin = words("the product of the first {} dimensions of {}", d + 1, tensor_phrase(*o.tensor));
    }
  }
  return origin.empty() ? origin : " It equals " + origin + ".";
}

inline finding grid_too_large(const evidence& e) {
  const launch_info* launch = refused_kernel(e);
  const device_info device = launch != nullptr ? limits_of(e) : device_info{};
  for (int axis = 0; launch != nullptr && axis < 3; ++axis) {
    const std::int64_t size = launch->grid[axis];
    if (size <= device.max_grid[axis]) continue;
    const char* name = axis_name(axis);
    return proven(
        "grid-too-large",
        words("grid.{} is {}, and its limit is {}.{}", name, size, device.max_grid[axis],
              origin_of(*launch, size)),
        words("{} at most {} blocks there, and loop in the kernel: `for (int64_t i = blockIdx.{}; i "
              "< n; i += gridDim.{})`.",
              axis == 0
                  ? "Launch"
                  : words("Put that dimension on grid.x, whose limit is {}. Or launch", device.max_grid[0]),
              device.max_grid[axis], name, name));
  }
  return {};
}

// A negative count that went through `dim3` reads as one above 2^31.
inline finding negative_block_count(const evidence& e) {
  const launch_info* launch = refused_kernel(e);
  for (int i = 0; launch != nullptr && i < 6; ++i) {
    const std::int64_t size = i < 3 ? launch->grid[i] : launch->block[i - 3];
    const bool wrapped = size > INT32_MAX && size <= UINT32_MAX && launch->arguments.empty();
    if (size >= 0 && !wrapped) continue;
    std::string facts = words("{}.{} is {}", i < 3 ? "grid" : "block", axis_name(i % 3), size);
    if (wrapped) facts += words(", which is {} as an `int`", static_cast<std::int32_t>(size));
    facts += ". A count goes negative when 32-bit arithmetic passes 2147483647.";
    for (const operand& o : operands_of(*launch)) {
      if (o.tensor == nullptr || element_count(*o.tensor) <= INT32_MAX - 1024) continue;
      facts += words(" {} has {} elements.", tensor_phrase(*o.tensor), element_count(*o.tensor));
      break;
    }
    return likely("int32-overflow", facts,
                  "Compute the count in 64 bits, from its first factor on: `(int64_t{rows} * columns + "
                  "threads - 1) / threads`.");
  }
  return {};
}

inline finding grid_empty(const evidence& e) {
  const launch_info* launch = refused_kernel(e);
  for (int i = 0; launch != nullptr && i < 6; ++i) {
    if ((i < 3 ? launch->grid[i] : launch->block[i - 3]) != 0) continue;
    std::string facts =
        words("{}.{} is 0, and CUDA needs at least 1.", i < 3 ? "grid" : "block", axis_name(i % 3));
    for (const operand& o : operands_of(*launch)) {
      if (!o.empty() || o.absent()) continue;
      return proven("grid-empty", facts + " " + operand_phrase(o) + " is empty.",
                    "Skip the launch when there is no work: `if (count == 0) return;`.");
    }
    return proven("grid-empty", facts,
                  "Skip the launch when there is no work, and round the block count up: `(count + threads - "
                  "1) / threads`.");
  }
  return {};
}

/// Registers go to warps in units of 256, and warps to the four schedulers alike.
inline std::int64_t threads_that_fit(const device_info& device, int registers) {
  if (registers <= 0 || device.registers_per_block == 0) return device.max_threads;
  const std::int64_t per_warp = (std::int64_t{registers} + 7) / 8 * 256;
  return device.registers_per_block / per_warp / 4 * 4 * 32;
}

inline finding block_too_large(const evidence& e) {
  const launch_info* launch = refused_kernel(e);
  if (launch == nullptr) return {};
  const device_info device = limits_of(e);
  const std::int64_t threads = volume(launch->block);
  if (threads > device.max_threads) {
    return proven("block-too-large",
                  words("The block {} has {} threads, and the limit is {}.{}", triple(launch->block), threads,
                        device.max_threads, origin_of(*launch, threads)),
                  words("Launch at most {} threads a block, and give each more work: `for (int i = "
                        "threadIdx.x; i < n; i += blockDim.x)`.",
                        device.max_threads));
  }
  if (launch->block[2] > device.max_block[2]) {
    return proven("block-too-large",
                  words("block.z is {}, and its limit is {}.", launch->block[2], device.max_block[2]),
                  words("Put that dimension on block.x or block.y, whose limit is {}.", device.max_block[0]));
  }
  const std::optional<kernel_info>& kernel = launch->attributes;
  if (!kernel || threads <= kernel->max_threads ||
      kernel->max_threads >= threads_that_fit(device, kernel->registers))
    return {};
  return proven("block-too-large",
                words("The block has {} threads, and the kernel's launch bounds allow {}.", threads,
                      kernel->max_threads),
                words("Launch at most {} threads a block, or declare `__launch_bounds__({})`.",
                      kernel->max_threads, threads));
}

inline finding too_many_registers(const evidence& e) {
  const launch_info* launch = refused_kernel(e);
  if (launch == nullptr || !e.device) return {};
  const std::int64_t threads = volume(launch->block);
  const std::int64_t available = e.device->registers_per_block;
  if (threads < 1 || threads > e.device->max_threads) return {};
  const std::string bounds = words(
      "declare `__launch_bounds__({})`, which makes the compiler fit the kernel to that block.", threads);
  const std::optional<kernel_info>& kernel = launch->attributes;
  if (!kernel) {
    // A thread has at most 255 registers.
    if (cuda_code(e) != cuda_error::out_of_resources || threads <= threads_that_fit(*e.device, 255))
      return {};
    return likely("too-many-registers",
                  words("{} threads share {} registers, so the kernel may use at most {} a thread. `-Xptxas "
                        "-v` prints what it uses.",
                        threads, available, available / threads / 8 * 8),
                  "Launch a smaller block, or " + bounds);
  }
  const std::int64_t fit = threads_that_fit(*e.device, kernel->registers);
  if (threads <= kernel->max_threads || kernel->max_threads < fit) return {};
  return proven(
      "too-many-registers",
      words(
          "{} registers × {} threads need {}, once rounded up as the device allots them, and a block has {}.",
          kernel->registers, threads, (kernel->registers + 7) / 8 * 8 * ((threads + 127) / 128 * 128),
          available),
      words("Launch at most {} threads a block, or {}", kernel->max_threads, bounds));
}

inline std::string shared_phrase(const launch_info& launch) {
  const std::int64_t fixed = launch.attributes ? launch.attributes->static_shared : 0;
  return words("The launch asks for {} bytes of dynamic shared memory{}", launch.shared_bytes,
               fixed != 0 ? words(" beside {} static", fixed) : "");
}

inline bool exceeds_device_shared(const launch_info& launch, const device_info& device) {
  const std::int64_t fixed = launch.attributes ? launch.attributes->static_shared : 0;
  return launch.shared_bytes < 0 || launch.shared_bytes > device.max_shared_opt_in - fixed;
}

// Static shared memory counts against the same default limit as dynamic.
inline finding shared_memory_opt_in(const evidence& e) {
  const launch_info* launch = refused_kernel(e);
  if (launch == nullptr || !e.device || exceeds_device_shared(*launch, *e.device)) return {};
  const std::int64_t allowed =
      launch->attributes ? launch->attributes->max_dynamic_shared : e.device->max_shared;
  if (launch->shared_bytes <= allowed) return {};
  // Without the kernel's attributes it may have opted in, and failed for another reason.
  if (!launch->attributes &&
      (cuda_code(e) != cuda_error::invalid_value || grid_too_large(e) || grid_empty(e) || block_too_large(e)))
    return {};
  return found(launch->attributes ? confidence::proven : confidence::likely, "shared-memory-opt-in",
               words("{}, and the kernel may have {} until it opts in to more. The device has {} a block.",
                     shared_phrase(*launch), allowed, e.device->max_shared_opt_in),
               words("Before the launch, on each device, call `cudaFuncSetAttribute({}, "
                     "cudaFuncAttributeMaxDynamicSharedMemorySize, {});`.",
                     launch->kernel, launch->shared_bytes));
}

inline finding shared_memory_too_large(const evidence& e) {
  const launch_info* launch = refused_kernel(e);
  if (launch == nullptr || !e.device || !exceeds_device_shared(*launch, *e.device)) return {};
  const std::int64_t limit = e.device->max_shared_opt_in;
  return proven("shared-memory-too-large",
                words("{}, and this device has {} a block in all, so opting in can't help.",
                      shared_phrase(*launch), limit),
                words("Use smaller tiles or fewer stages, so that the dynamic part is at most {} bytes. "
                      "`cudaDevAttrMaxSharedMemoryPerBlockOptin` gives each device's limit.",
                      limit - (launch->attributes ? launch->attributes->static_shared : 0)));
}

inline finding cluster_shape(const evidence& e) {
  const launch_info* launch = refused_kernel(e);
  if (launch == nullptr) return {};
  const kernel_info kernel = launch->attributes.value_or(kernel_info{});
  const std::int64_t required[3] = {kernel.required_cluster[0], kernel.required_cluster[1],
                                    kernel.required_cluster[2]};
  const std::int64_t (&cluster)[3] = volume(launch->cluster) != 0 ? launch->cluster : required;
  const auto say = [&](confidence level, const std::string& facts, const std::string& fix) {
    return found(level, "cluster-shape", words("The cluster {} {}.", triple(cluster), facts), fix);
  };
  if (volume(cluster) == 0) {
    if (cuda_code(e) != cuda_error::invalid_cluster) return {};
    return likely("cluster-shape",
                  words("The grid {} doesn't suit the kernel's cluster.", triple(launch->grid)),
                  "Round each dimension of the grid up to a multiple of the kernel's `__cluster_dims__`.");
  }
  // A cluster of one block may pass where clusters don't exist.
  if (e.device && e.device->major < 9 && (volume(cluster) > 1 || cuda_code(e) == cuda_error::invalid_cluster))
    return say(confidence::proven, "needs sm_90 or later", "Launch without a cluster on this device.");
  if (volume(required) != 0 && triple(required) != triple(cluster)) {
    return say(confidence::proven, "isn't the kernel's own " + triple(required),
               "Leave the cluster out of the launch, or change `__cluster_dims__`.");
  }
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t size = launch->grid[axis];
    if (size % cluster[axis] == 0 || size < 0 || size > UINT32_MAX) continue;
    // The grid of a kernel with `__block_size__` counts clusters, and then another limit was broken.
    const bool sure = volume(launch->cluster) != 0 || cuda_code(e) == cuda_error::invalid_cluster;
    return say(sure ? confidence::proven : confidence::possible,
               words("doesn't divide the grid {} along {}", triple(launch->grid), axis_name(axis)),
               words("Round grid.{} up to {}, and let the extra blocks skip their work.", axis_name(axis),
                     (size / cluster[axis] + 1) * cluster[axis]));
  }
  if (volume(cluster) <= (kernel.allows_large_clusters ? 16 : 8)) return {};
  return say(launch->attributes && volume(cluster) <= 16 ? confidence::proven : confidence::likely,
             words("has {} blocks; the limit is 8, or 16 for a kernel that opts in", volume(cluster)),
             words("Use a smaller cluster, or call `cudaFuncSetAttribute({}, "
                   "cudaFuncAttributeNonPortableClusterSizeAllowed, 1);`.",
                   launch->kernel));
}

inline finding cooperative_too_large(const evidence& e) {
  if (cuda_code(e) != cuda_error::cooperative_too_large || e.stale) return {};
  const launch_info* launch = refused_kernel(e);
  const int resident = launch != nullptr && launch->attributes ? launch->attributes->resident_blocks : -1;
  const char* how =
      "`cudaOccupancyMaxActiveBlocksPerMultiprocessor` times the multiprocessor count gives the limit.";
  if (resident <= 0 || volume(launch->grid) <= resident) {
    return likely("cooperative-too-large",
                  "The blocks of a cooperative launch must all be resident at once, and these don't fit.",
                  std::string("Launch fewer blocks, and loop in the kernel. ") + how);
  }
  // A green context or MPS may leave the launch fewer multiprocessors still.
  return proven(
      "cooperative-too-large",
      words("The cooperative launch has {} blocks, and at most {} of this kernel can be resident at once.",
            volume(launch->grid), resident),
      words("Launch at most {} blocks, and loop in the kernel. {}", resident, how));
}

// A launch that wasn't wrapped leaves nothing but what the driver logged about it.
inline finding logged_limit(const evidence& e) {
  const std::size_t count = e.driver_log.size();
  if (!e.blame.launches.empty() || e.sticky || count < 2) return {};
  if (!contains(e.driver_log[count - 1], words("Returning {} (", cuda_code(e))) ||
      !contains(e.driver_log[count - 1], "from cuLaunch"))
    return {};
  const std::string& entry = e.driver_log[count - 2];
  const std::string_view said = trimmed(std::string_view(entry).substr(entry.rfind(']') + 1));
  constexpr const char* kinds[][4] = {
      {"Grid Dimension", "exceeds", "grid-too-large",
       "Put the large dimension on grid.x, or launch fewer blocks and loop in the kernel."},
      {"Grid Dimension", "nonzero", "grid-empty", "Skip the launch when there is no work."},
      {"block dimensions", "exceeds", "block-too-large", "Launch fewer threads a block."},
      {"block size", "exceeds", "block-too-large", "Launch fewer threads a block."},
      {"Cluster dimensions", "divide", "cluster-shape", "Round the grid up to a multiple of the cluster."}};
  for (const auto& kind : kinds) {
    if (!contains(said, kind[0]) || !contains(said, kind[1])) continue;
    return likely(kind[2], words("Of an unwrapped launch, the driver logged: \"{}\".", said), kind[3]);
  }
  return {};
}

CUCTX_DETAIL_COLD_END
