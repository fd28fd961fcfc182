// Gives a graph its marks for the length of one call that makes or updates an exec from it.
//
// An update needs the same nodes as the exec has. So the marks depend only on the graph's edges, its nodes'
// types, and the stride that the exec began with.
#pragma once

#include "execs.hpp"
#include "splice.hpp"

CUCTX_DETAIL_COLD_BEGIN

class instantiation : immovable {
 public:
  /// A marker node takes as long to instantiate, and as much memory, as a kernel's. Past this many in live
  /// execs, one stands for `sparse_stride` kernels.
  static constexpr std::size_t most_marks = 8192;
  static constexpr std::uint32_t sparse_stride = 32;
  static constexpr int most_splices_of_child = 64;

  ~instantiation() {
    end(nullptr);
    for (const spliced_graph* level : levels_) delete level;
  }

  /// Before `graph` is instantiated. It never throws: what fails is left unmarked, or unknown.
  void begin(CUgraph graph, unsigned long long flags, mode compiled) {
    guarded([&] {
      thread_state& thread = this_thread();
      context_entry* context = current_context(thread).entry;
      if (context == nullptr || !read(graph, *context)) return;
      const graph_marks amount = this_process().chosen.in_graphs;
      if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY) != 0)
        exec_->marker_priority = context->top_priority;
      graph_gap& gap = exec_->gap;
      if (amount == graph_marks::off) gap = graph_gap::setting;
      if (mode_in_force(thread, compiled) == mode::record) gap = graph_gap::record_mode;
      // While the dump is armed, a graph runs past a bad store, and its marks would blame a later node.
      if (is_dumping_faults()) gap = graph_gap::dump;
      if (!can_splice_ || (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0)
        gap = graph_gap::impossible;
      if (gap == graph_gap::none) exec_->marker = lasting_marker(*context);
      if (gap == graph_gap::none && exec_->marker == nullptr) gap = graph_gap::no_marker;
      const locked held(history_.lock);
      adopt();
      if (gap != graph_gap::none) return;
      const bool dense = amount == graph_marks::all || history_.graph_marks < most_marks;
      if (!dense) gap = graph_gap::setting;
      mark(dense ? 1 : sparse_stride);
    });
  }

  /// Before `graph` updates an exec.
  void begin_update(const void* handle, CUgraph graph) {
    guarded([&] {
      context_entry* context = nullptr;
      std::uint32_t stride = 0;
      CUfunction marker = nullptr;
      int priority = 0;
      graph_gap gap = graph_gap::unseen;
      {
        const locked held(history_.lock);
        if (const exec_graph* old = exec_behind(history_, handle)) {
          context = old->context;
          stride = old->stride;
          marker = old->marker;
          priority = old->marker_priority;
          gap = old->gap;
          updated_size_ = old->marked_size;
        }
      }
      updated_ = handle;
      if (context == nullptr) context = current_context(this_thread()).entry;
      if (context != nullptr) owner_ = context->handle;
      const context_visit visit(owner_);
      if (context == nullptr || !read(graph, *context)) return;
      exec_->marker = marker;
      exec_->marker_priority = priority;
      exec_->gap = gap;
      const locked held(history_.lock);
      if (!is_child_) adopt();
      if (stride != 0 && can_splice_) mark(stride);
    });
  }

  /// Before `child` replaces the graph in an exec's node. Until `end`, it may hold another graph.
  ///
  /// CUDA wants the two to have had equally many nodes, destroyed ones too. So a copy takes the markers, as
  /// often as the exec's child has had them.
  void begin_replacement(CUgraphExec handle, CUgraphNode node, CUgraph& child) {
    is_child_ = true;
    guarded([&] { owner_ = context_of_marked(handle); });
    guarded([&] {
      CUgraph made = nullptr;
      if (owner_ == nullptr || driver().cuGraphClone(&made, child) != CUDA_SUCCESS) return;
      given_child_ = std::exchange(child, made);
      copy_ = &child;
    });
    begin_update(handle, child);
    guarded([&] {
      for (int splices = 1; copy_ != nullptr && has_marks() && splices < most_splices_of_child; ++splices) {
        if (driver().cuGraphExecChildGraphNodeSetParams(handle, node, child) !=
            CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE)
          return;
        restore();
        if (!insert()) unmark();
      }
    });
  }

  bool has_marks() const { return exec_ != nullptr && exec_->stride != 0; }

  /// Whether a failed update may be tried without marks: the exec that cuctx knew may have been destroyed
  /// unseen, and its handle reused. Not if the graph's own nodes could pass for the marked ones.
  bool may_retry_update() const { return has_marks() && levels_.items[0]->nodes.count != updated_size_; }

  /// Call it before `end`, for a node that CUDA names in an error.
  CUgraphNode own_node(CUgraphNode handle) const {
    for (const spliced_graph* level : levels_) handle = level->own_node(handle);
    return handle;
  }

  void unmark() {
    if (!has_marks()) return;
    const own_work mine;
    restore();
    exec_->stride = 0;
    exec_->gap = graph_gap::impossible;
    exec_->covered = !exec_->has_kernels;
    for (graph_node& node : exec_->nodes) node.has_marks = false;
  }

  /// `made` is the exec, or null if the call failed.
  void end(const void* made) {
    if (std::exchange(ended_, true)) return;
    guarded([&] {
      if (has_marks()) {
        exec_->marked_size = levels_.items[0]->size_with_markers();
        restore();
      }
      if (copy_ != nullptr) driver().cuGraphDestroy(std::exchange(*copy_, given_child_));
      const locked held(history_.lock);
      exec_graph* old = exec_behind(history_, made);
      if (old != nullptr && is_child_) add_unknown_node(history_, *old);
      if (old != nullptr && !is_child_) {
        if (updated_ != nullptr && is_adopted_) inherit_handles(*old);
        retire(history_, *old);
      }
      if (exec_ == nullptr) return;
      exec_graph& exec = *std::exchange(exec_, nullptr);
      if (made == nullptr || !is_adopted_) return delete_exec(&exec);
      list_exec(history_, exec);
      exec.handle = made;
      if (exec.stride == 1) history_.graph_marks += exec.cost = 16 + exec.nodes.count;
      history_.current_exec.put(pointer_index::key_of(made), &exec);
    });
  }

 private:
  template <class Step>
  void guarded(Step step) {
    const platform::uncancelled whole;
    attempt([&] {
      const own_work mine;
      const relaxed_capture relaxed;
      const context_visit visit(owner_);
      step();
    });
  }

  /// Null for an exec without marks.
  CUcontext context_of_marked(const void* handle) const {
    const locked held(history_.lock);
    const exec_graph* exec = exec_behind(history_, handle);
    return exec != nullptr && exec->stride != 0 ? exec->context->handle.load() : nullptr;
  }

  /// False if cuctx can't tell what the graph holds, or if some of it runs in another context.
  bool read(CUgraph graph, context_entry& context) {
    exec_ = new exec_graph;
    start_knowing(history_, *exec_, context);
    if (graph == nullptr || !add_level(graph)) return false;
    exec_->nodes.reserve(levels_.items[0]->nodes.count + 1);
    for (std::size_t i = 0; i < levels_.count; ++i) {
      if (!read_level(*levels_.items[i])) return false;
    }
    exec_->covered = !exec_->has_kernels;
    exec_->nodes.reserve(exec_->nodes.count + 1);
    moment order = history_.clock.fetch_add(exec_->nodes.count);
    for (graph_node& node : exec_->nodes) node.order = ++order;
    return true;
  }

  bool add_level(CUgraph graph) { return levels_.add(new spliced_graph)->read(graph); }

  bool read_level(spliced_graph& level) {
    for (const graph_shape::edge& e : level.edges) {
      can_splice_ = can_splice_ && (e.data == 0 || (e.is_programmatic() && e.is_in_chain()));
      const auto ends = (e.from - level.nodes.items) << 32 | (e.to - level.nodes.items);
      exec_->shape = mixed(exec_->shape, static_cast<std::uint64_t>(ends));
    }
    for (graph_shape::node& first : level.nodes) {
      exec_->shape = mixed(exec_->shape, first.type + 1U);
      if (!first.starts_chain()) continue;
      ++chains_;
      for (graph_shape::node* n = &first; n != nullptr; n = n->next_in_chain()) {
        if (!read_one(*n)) return false;
      }
    }
    return true;
  }

  bool read_one(graph_shape::node& n) {
    // A graph with memory nodes gives no node or edge back.
    if (n.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || n.type == CU_GRAPH_NODE_TYPE_MEM_FREE ||
        static_cast<int>(n.type) > conditional_node)
      can_splice_ = false;
    if (CUgraph child = nullptr; n.type == CU_GRAPH_NODE_TYPE_GRAPH)
      return driver().cuGraphChildGraphNodeGetGraph(n.handle, &child) == CUDA_SUCCESS && add_level(child);
    graph_node node{};
    CUDA_KERNEL_NODE_PARAMS p{};
    if (!read_node(n.handle, n.type, node, p)) return true;
    if (node.kind == launch_kind::kernel) read_kernel_node(node, p, kernels_, p.func);
    node.chain = chains_;
    exec_->nodes.add(node);
    sources_.add(&n);
    exec_->has_kernels = exec_->has_kernels || node.kind != launch_kind::copy;
    if (node.kind != launch_kind::kernel) return true;
    if (p.ctx != nullptr && p.ctx != exec_->context->handle) return false;
    if (p.kern != nullptr && std::exchange(last_kernel_, p.kern) != p.kern) meet_kernel(p.kern);
    return true;
  }

  void meet_kernel(CUkernel kernel) {
    void* library = device_files != nullptr ? library_holding(kernel) : nullptr;
    if (library == nullptr || libraries_.find(pointer_index::key_of(library)) != nullptr ||
        cudaPeekAtLastError() != cudaSuccess)
      return;
    libraries_.put(pointer_index::key_of(library), library);
    device_file* file = file_in_library(library);
    has_own_kernel_ = has_own_kernel_ || file != nullptr;
    if (file != nullptr) make_ready(*exec_->context, *file);
  }

  /// An exec must not outlive its marker's library, unless it would outlive a kernel of its own too.
  CUfunction lasting_marker(const context_entry& context) const {
    CUfunction marker = marker_in(context, &loaded_marker::plain);
    if (marker != nullptr && marker != context.from_ptx.plain && !has_own_kernel_ && exec_->has_kernels)
      platform::pin_library(&device_files);
    return marker;
  }

  /// Gives the exec's nodes their launches.
  void adopt() {
    retire_dead_execs(history_);
    is_adopted_ = true;
    pointer_index by_handle;
    pointer_index own_captures;
    for (const spliced_graph* level : levels_) {
      auto* c = static_cast<capture*>(history_.newest_capture.find(pointer_index::key_of(level->graph)));
      if (c == nullptr || !c->is_live()) continue;
      if (by_handle.empty()) index_nodes(*exec_, by_handle);
      attach_by_handle(by_handle, *c);
      own_captures.put(c->id, c);
    }
    for (const graph_node& node : exec_->nodes) {
      if (node.launch == nullptr) return attach_by_content(history_, *exec_, own_captures);
    }
  }

  /// Edits go on naming the nodes of the first graph.
  void inherit_handles(const exec_graph& old) const {
    const bool alike = old.shape == exec_->shape && old.nodes.count >= exec_->nodes.count;
    for (std::size_t i = 0; i < exec_->nodes.count; ++i)
      exec_->nodes.items[i].handle = alike ? old.nodes.items[i].handle : nullptr;
  }

  /// The end of the run of adjacent kernels that starts at `first`.
  std::size_t end_of_run(std::size_t first) const {
    std::size_t end = first + 1;
    while (end < sources_.count && sources_.items[end]->type == CU_GRAPH_NODE_TYPE_KERNEL &&
           sources_.items[end - 1]->next_in_chain() == sources_.items[end])
      ++end;
    return end;
  }

  /// No marker comes between two copies, or between a kernel and its programmatic dependent.
  bool plan(std::uint32_t stride) {
    graph_word cursor;
    std::uint32_t chain = 0;
    std::uint32_t step = 0;
    for (std::size_t first = 0, end = 0; first < sources_.count; first = end) {
      graph_node* nodes = exec_->nodes.items;
      if (std::exchange(chain, nodes[first].chain) != nodes[first].chain) cursor = {}, step = 0;
      const bool is_kernel = sources_.items[first]->type == CU_GRAPH_NODE_TYPE_KERNEL;
      end = is_kernel ? end_of_run(first) : first + 1;
      const bool marked = is_kernel && end - first >= stride;
      if (marked && cursor.host == nullptr) cursor = take_cursor();
      if (marked && cursor.host == nullptr) return false;
      for (std::size_t i = first, last_marked = first; i < end; ++i) {
        graph_shape::node& n = *sources_.items[i];
        if (marked && (i == first || (i - last_marked >= stride && n.first_input->data == 0))) {
          n.step = ++step;
          last_marked = i;
        }
        n.cursor = cursor.device;
        n.clears_cursor = marked && i + 1 == end;
        nodes[i].has_marks = marked;
        nodes[i].step = step;
        nodes[i].cursor = cursor.host;
      }
    }
    return true;
  }

  /// The marks of a replaced child go to a word that nobody reads.
  graph_word take_cursor() const {
    context_entry& context = *exec_->context;
    if (is_child_) {
      if (context.unread_word.host == nullptr) context.unread_word = take_graph_word(context);
      return context.unread_word;
    }
    exec_->cursors.reserve(chains_);
    const graph_word word = take_graph_word(context);
    return word.host != nullptr ? exec_->cursors.add(word) : word;
  }

  bool insert() const {
    for (spliced_graph* level : levels_) {
      if (!level->insert(exec_->marker, exec_->marker_priority)) return false;
    }
    return true;
  }

  void restore() const {
    for (spliced_graph* level : levels_) level->restore();
  }

  void mark(std::uint32_t stride) {
    exec_->stride = stride;
    bool whole = false;
    attempt([&] {
      if (!plan(stride)) return;
      for (spliced_graph* level : levels_) {
        if (!level->prepare()) return;
      }
      whole = true;
    });
    whole = whole && insert();
    exec_->covered = true;
    for (const graph_node& node : exec_->nodes)
      exec_->covered = exec_->covered && (node.kind == launch_kind::copy || node.has_marks);
    if (!whole) unmark();
  }

  history& history_ = this_history();
  exec_graph* exec_ = nullptr;
  const void* updated_ = nullptr;
  CUcontext owner_ = nullptr;  // That of the updated exec. The thread may have another, or none.
  CUgraph* copy_ = nullptr;    // The caller's variable, while it holds a copy of `given_child_`.
  CUgraph given_child_ = nullptr;
  std::size_t updated_size_ = 0;
  plain_list<spliced_graph*> levels_;       // The graph, then its children.
  plain_list<graph_shape::node*> sources_;  // One for each of the exec's nodes.
  std::uint32_t chains_ = 0;
  graph_kernels kernels_;
  CUkernel last_kernel_ = nullptr;
  pointer_index libraries_;
  bool has_own_kernel_ = false;
  bool can_splice_ = true;
  bool is_child_ = false;
  bool is_adopted_ = false;
  bool ended_ = false;
};

CUCTX_DETAIL_COLD_END
