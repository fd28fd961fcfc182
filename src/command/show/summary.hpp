// A job's end in one screen.
#pragma once

#include <functional>

#include "account.hpp"

namespace command {

/// `text_of` gives the whole text of the one report that is shown in full.
std::string summary_of(const std::vector<account>& all, const std::vector<std::string>& files, bool all_read,
                       const std::function<std::string(const account&)>& text_of);

}  // namespace command
