#include "modules.hpp"

#include <algorithm>
#include <cuctx/detail/base/strings.hpp>
#include <memory>

#include "../python/agent.hpp"
#include "../stacks/python_memory.hpp"

using namespace cuctx::detail;
using namespace library;

namespace {

/// The first launches that were described for a report.
struct noted_launches {
  struct {
    std::uint64_t order;
    python_modules running;
  } launches[128];
  std::size_t count;
};
/// A pointer, because a report may come after its thread's objects are destroyed.
thread_local noted_launches* described = nullptr;

/// The collector's list proves that an object is alive: both of its neighbours there point at it.
bool is_alive(std::uint64_t marked) {
  constexpr std::uintptr_t links = 16, flag_bits = 3;
  const std::uintptr_t object = marked & python_modules::address_bits, head = object - links;
  moving_memory memory;
  const auto link = [&](std::uintptr_t at) { return memory.read<std::uintptr_t>(at) & ~flag_bits; };
  return link(link(head) + 8) == head && link(link(head + 8)) == head &&
         memory.read<std::uint32_t>(object) != 0 &&
         python_modules::mark(object, memory.read<std::uintptr_t>(object + python_layout::object_type)) ==
             marked;
}

struct description {
  std::string model, path, weight, tables;
};

void describe(const python_modules& running, description& into) {
  py_object* describer = agent();
  if (describer == nullptr) return;
  // From here to the call, no bytecode lets another thread free them.
  std::vector<py_object*> alive;
  for (const std::uint64_t marked : running.marked) {
    if (marked != 0 && is_alive(marked))
      alive.insert(alive.begin(), reinterpret_cast<py_object*>(marked & python_modules::address_bits));
  }
  const py_reference all(py().PyTuple_New(static_cast<long>(alive.size())));
  if (all.get() == nullptr) return;
  for (std::size_t i = 0; i < alive.size(); ++i) {
    py().Py_IncRef(alive[i]);
    py().PyTuple_SetItem(all.get(), static_cast<long>(i), alive[i]);
  }
  const py_reference answer(py().PyObject_CallMethod(describer, "describe_modules", "O", all.get()));
  const char* parts[4] = {};
  if (answer.get() != nullptr &&
      py().PyArg_ParseTuple(answer.get(), "ssss", &parts[0], &parts[1], &parts[2], &parts[3]) != 0)
    into = {parts[0], parts[1], parts[2], parts[3]};
}

}  // namespace

void library::note_modules(std::uint64_t order, const python_modules& running) {
  if (running.marked[0] == 0) return;
  if (described == nullptr) described = new noted_launches{};
  if (described->count < std::size(described->launches))
    described->launches[described->count++] = {order, running};
}

void library::forget_modules() { delete std::exchange(described, nullptr); }

std::vector<embedding_table> library::name_module(cuctx::launch_info& launch) {
  if (described == nullptr) return {};
  const auto* end = described->launches + described->count;
  const auto* own = std::find_if(std::cbegin(described->launches), end,
                                 [&](const auto& one) { return one.order == launch.order; });
  const auto d = std::make_shared<description>();
  if (own == end ||
      !run_with_gil(python_work::with_bytecode, [running = own->running, d] { describe(running, *d); }))
    return {};
  launch.model = d->model;
  launch.module = d->path;
  launch.weight = d->weight;
  std::vector<embedding_table> tables;
  for (const std::string& line : split(d->tables, '\n')) {
    if (!line.empty()) tables.push_back({line.substr(0, line.find(' ')), std::string(text_after(line, " "))});
  }
  return tables;
}
