// Gives a plan's steps to CUDA: to a stream, or as nodes to a graph.
#pragma once

#include "random_program_workspace.cuh"

namespace random_program {

class step_runner {
 public:
  step_runner(const plan& planned, workspace& shared) : steps(planned), space(shared) {
    for (const stream_plan& s : steps.streams) {
      cudaStream_t made = s.kind == stream_kind::per_thread ? cudaStreamPerThread : nullptr;
      if (s.kind == stream_kind::blocking || s.kind == stream_kind::non_blocking) {
        const unsigned options = s.kind == stream_kind::blocking ? cudaStreamDefault : cudaStreamNonBlocking;
        CUCTX_CHECK(cudaStreamCreateWithPriority(&made, options, s.priority));
      }
      streams_.push_back(made);
      uses(name_of(s.kind));
      if (s.priority != 0) uses("priority");
    }
    if (streams_.size() == 32) uses("32-streams");
  }

  void destroy_streams() {
    for (cudaStream_t s : streams_) {
      if (s != nullptr && s != cudaStreamPerThread) CUCTX_CHECK(cudaStreamDestroy(s));
    }
  }

  cudaStream_t stream(int index) const { return streams_.at(static_cast<std::size_t>(index)); }
  cudaStream_t stream_of(int number) const { return stream(steps[number].stream); }

  void uses(const std::string& ingredient) { ingredients.insert(ingredient); }
  void uses(wrapping wrap, const char* what) { uses(name_of(wrap) + std::string("-") + what); }

  /// Holds `waiting` back until the work that is in `ahead` now has ended.
  void order(cudaStream_t ahead, cudaStream_t waiting) const {
    CUCTX_CHECK(cudaEventRecord(space.handover, ahead));
    CUCTX_CHECK(cudaStreamWaitEvent(waiting, space.handover));
  }

  void enqueue(int number) {
    CUCTX_SCOPE("step", number);
    const step& s = steps[number];
    cudaStream_t on = stream_of(number);
    if (s.awaited != 0) await(s);
    if (s.does == action::kernel) {
      launch_with_scratch(number);
    } else if (s.does == action::memset) {
      uses(s.wrap, "memset");
      ENQUEUE_AS(s.wrap, on, cudaMemsetAsync(cell_of(number), byte_of(s), sizeof(word), on));
    } else if (s.does == action::host_function) {
      uses("host-function");
      const cudaHostNodeParams call = host_call_of(number);
      ENQUEUE_AS(s.wrap, on, cudaLaunchHostFunc(on, call.fn, call.userData));
    } else {
      uses(s.wrap, "copy");
      ENQUEUE_AS(s.wrap, on,
                 cudaMemcpyAsync(cell_of(number), cell_of(s.previous), sizeof(word), direction_of(s), on));
    }
  }

  cudaGraphNode_t add_node(cudaGraph_t graph, int number, const std::vector<cudaGraphNode_t>& after) {
    const step& s = steps[number];
    const cudaGraphNode_t* first = after.empty() ? nullptr : after.data();
    cudaGraphNode_t node = nullptr;
    if (s.does == action::kernel) {
      with_node_parameters(number, 0, [&](const cudaKernelNodeParams& parameters) {
        must(cudaGraphAddKernelNode(&node, graph, first, after.size(), &parameters));
      });
    } else if (s.does == action::memset) {
      const cudaMemsetParams fill{cell_of(number), 0, static_cast<unsigned>(byte_of(s)), 1, sizeof(word), 1};
      must(cudaGraphAddMemsetNode(&node, graph, first, after.size(), &fill));
    } else if (s.does == action::host_function) {
      const cudaHostNodeParams call = host_call_of(number);
      must(cudaGraphAddHostNode(&node, graph, first, after.size(), &call));
    } else {
      must(cudaGraphAddMemcpyNode1D(&node, graph, first, after.size(), cell_of(number), cell_of(s.previous),
                                    sizeof(word), direction_of(s)));
    }
    return node;
  }

  /// An edit changes the constant and keeps the sizes, so the node keeps its number.
  template <class Use>
  void with_node_parameters(int number, word edit, Use use) const {
    job j = job_of(number);
    j.constant += edit;
    void* arguments[] = {&j};
    use(cudaKernelNodeParams{kernel_of(number).symbol(), blocks_of(number), threads_of(number), 0, arguments,
                             nullptr});
  }

  cell* cell_of(int number) const {
    return (steps[number].writes_to_host() ? space.host_cells : space.device_cells) + number;
  }

  const plan& steps;
  workspace& space;
  std::set<std::string> ingredients;
  bool kernels_wait = false;
  bool chains_launches = false;

 private:
  static int byte_of(const step& s) { return static_cast<int>(s.constant % 255) + 1; }

  cudaMemcpyKind direction_of(const step& s) const {
    if (s.writes_to_host()) return cudaMemcpyDeviceToHost;
    return steps[s.previous].writes_to_host() ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToDevice;
  }

  const kernel& kernel_of(int number) const {
    return steps[number].has_assertions ? space.asserting : space.plain;
  }

  job job_of(int number) const {
    const step& s = steps[number];
    job j{};
    j.own = cell_of(number);
    j.previous = cell_of(s.previous);
    j.awaited = cell_of(s.awaited);
    j.constant = s.constant;
    j.microseconds = s.microseconds;
    j.role = chains_launches ? s.role : chain_role::none;
    j.arrivals = &cell_of(s.meets_at)->arrivals;
    j.party = kernels_wait ? static_cast<unsigned>(s.party) : 0;
    j.limit = space.limit;
    if (number == steps.planted.culprit) {
      j.planted = steps.planted;
      const word offset = j.planted.kind == fault::misaligned ? 1 : word{1} << 38U;
      j.bad_address = reinterpret_cast<unsigned*>(reinterpret_cast<std::uintptr_t>(j.own) + offset);
    }
    return j;
  }

  cudaHostNodeParams host_call_of(int number) const {
    host_job& data = space.host_jobs[number];
    data = {cell_of(number), cell_of(steps[number].previous), steps[number].constant};
    return {[](void* given) {
              const host_job& j = *static_cast<const host_job*>(given);
              j.own->value = mix(mix(j.own->value, j.previous->value), j.constant);
            },
            &data};
  }

  /// The legacy stream and a blocking one keep their order with no event.
  void await(const step& s) {
    const stream_kind ours = steps.kind_of(s.stream);
    const stream_kind theirs = steps.kind_of(steps[s.awaited].stream);
    const bool is_implied = (ours == stream_kind::legacy && theirs == stream_kind::blocking) ||
                            (ours == stream_kind::blocking && theirs == stream_kind::legacy);
    uses(is_implied ? "implied-order" : s.replay != 0 ? "captured-event" : "event");
    if (!is_implied) order(stream_of(s.awaited), stream(s.stream));
  }

  void launch_with_scratch(int number) {
    const step& s = steps[number];
    const bool wrapped = s.wrap != wrapping::unwrapped;
    job j = job_of(number);
    word* scratch = nullptr;
    if (s.allocates) CHECK_IF(wrapped, cudaMallocAsync(&scratch, sizeof *scratch, stream_of(number)));
    j.scratch = scratch;
    uses(s.wrap, name_of(s.through));
    if (j.role == chain_role::dependent) {
      launch_dependent(number, j);
    } else if (s.wrap == wrapping::checked) {
      launch_checked(number, j);
    } else if (s.wrap == wrapping::async) {
      CUCTX_ASYNC(stream_of(number), launch_unseen(number, j));
    } else {
      launch_unseen(number, j);
    }
    if (!s.allocates) return;
    uses("memory-nodes");
    CHECK_IF(wrapped, cudaFreeAsync(scratch, stream_of(number)));
  }

  void launch_checked(int number, job j) const {
    const kernel& k = kernel_of(number);
    const unsigned blocks = blocks_of(number);
    const unsigned threads = threads_of(number);
    cudaStream_t on = stream_of(number);
    void* arguments[] = {&j};
    const cuctx::launch_config config{blocks, threads, 0, on};
    switch (steps[number].through) {
      case launcher::macro:
        CUCTX_LAUNCH(k.pointer, j.role == chain_role::primary ? config.primary() : config, j);
        break;
      case launcher::chevrons: CUCTX_CHECK(k.pointer<<<blocks, threads, 0, on>>>(j)); break;
      case launcher::runtime:
        CUCTX_CHECK(cudaLaunchKernel(k.symbol(), blocks, threads, arguments, 0, on));
        break;
      case launcher::driver:
        CUCTX_CHECK(cuLaunchKernel(k.function, blocks, 1, 1, threads, 1, 1, 0, on, arguments, nullptr));
        break;
    }
  }

  void launch_unseen(int number, job j) const {
    const kernel& k = kernel_of(number);
    const unsigned blocks = blocks_of(number);
    const unsigned threads = threads_of(number);
    cudaStream_t on = stream_of(number);
    void* arguments[] = {&j};
    if (steps[number].through == launcher::runtime) {
      must(cudaLaunchKernel(k.symbol(), blocks, threads, arguments, 0, on));
    } else if (steps[number].through == launcher::driver) {
      must(cuLaunchKernel(k.function, blocks, 1, 1, threads, 1, 1, 0, on, arguments, nullptr));
    } else {
      k.pointer<<<blocks, threads, 0, on>>>(j);
      must(cudaGetLastError());
    }
  }

  void launch_dependent(int number, job j) {
    const step& s = steps[number];
    const kernel& k = kernel_of(number);
    cudaLaunchAttribute attribute{};
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{blocks_of(number), threads_of(number), 0,
                                    stream_of(number), &attribute,         1};
    if (s.through == launcher::macro) {
      CUCTX_LAUNCH(k.pointer,
                   cuctx::launch_config(config.gridDim, config.blockDim, 0, config.stream).dependent(), j);
    } else {
      CHECK_IF(s.wrap == wrapping::checked, cudaLaunchKernelEx(&config, k.pointer, j));
    }
  }

  std::vector<cudaStream_t> streams_;
};

}  // namespace random_program
