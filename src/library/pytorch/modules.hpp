// Names the `torch.nn.Module` that a launch ran in, when its report is made.
#pragma once

#include <cuctx/cuctx.hpp>

#include "../stacks/python_stack.hpp"

namespace library {

/// For the report that this thread is making.
void note_modules(std::uint64_t order, const python_modules& running);
void forget_modules();

struct embedding_table {
  std::string rows, path;
};

/// Sets the model, the module and its weight, if they still exist. Returns the tables in that module.
std::vector<embedding_table> name_module(cuctx::launch_info& launch);

}  // namespace library
