// Everything that a rule may look at. It is plain data, so rules run the same with and without a GPU.
#pragma once
#include "detail/base/enter.hpp"

#include "report.hpp"

CUCTX_BEGIN

/// The current device and its limits.
struct device_info {
  int index = 0;
  int count = 0;  ///< Visible devices.
  std::string name;
  int major = 0;
  int minor = 0;
  int multiprocessors = 0;
  std::int64_t max_grid[3] = {0, 0, 0};
  std::int64_t max_block[3] = {0, 0, 0};
  std::int64_t max_threads = 0;
  std::int64_t registers_per_block = 0;
  std::int64_t max_shared = 0;
  std::int64_t max_shared_opt_in = 0;
  bool reads_pageable_memory = false;
  bool has_watchdog = false;
  std::uint64_t total_bytes = 0;
  std::optional<std::uint64_t> free_bytes;
  std::uint64_t stack_limit = 0;  ///< Bytes per thread, as last read before the failure; 0 if never.
};

struct evidence {
  cuctx::occasion occasion = cuctx::occasion::failure;
  status_info status;  ///< Code 0 for `before_launch`, `state` and `audit`.
  bool sticky = false;
  std::optional<status_info> fault;  ///< The sticky CUDA error, when `status` is another one that hides it.
  bool stale = false;                ///< `status` was already pending when the call began.
  bool lacks_context = false;        ///< No context is current in the thread of the call.
  call_info noticed;
  std::optional<call_info> first_noticed;  ///< Set when an earlier call has already reported this fault.
  blame_info blame;
  std::optional<assertion_info> assertion;
  std::optional<device_info> device;
  std::optional<call_info> broke_capture;  ///< The last wrapped call that CUDA refused during a capture.
  double waited_seconds = 0;               ///< For `hang`.
  std::vector<std::string> driver_log;     ///< Entries since the last report.
  std::optional<machine_info> machine;
  std::optional<site_info> site;  ///< With the dump armed.
};

CUCTX_END

#include "detail/entry/definitions.hpp"
