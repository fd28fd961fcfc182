// Evidence from real failures, saved so that the verdicts, the rules and their wording are tested without a
// GPU.
#pragma once

#include <cuctx/cuctx.hpp>
#include <string>

namespace test {

/// With CUCTX_TEST_SAVE_EVIDENCE set to a folder, the next report's evidence goes to `name`.json there.
void save_next_evidence(const std::string& name);

/// Whether `text` is JSON, by another parser than cuctx's writer.
bool is_json(const std::string& text);

/// The value at a JSON pointer such as "/blame/verdict", as compact JSON; empty if there is none.
std::string json_at(const std::string& text, const std::string& pointer);

}  // namespace test
