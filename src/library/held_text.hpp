// Keeps a report back, so that it follows the traceback, or isn't printed twice. It is printed after five
// seconds, at exit, or when the process dies in any other way.
#pragma once

#include <string>

namespace library {

enum class held : unsigned char { refusal, fault };

/// Replaces the text of this kind. An empty one is never printed.
void hold_text(held kind, const std::string& text);
/// It won't be printed. False if it had been, or if there was none.
bool release_text(held kind);
void print_text(held kind);
/// Whether the last text of this kind is less than five seconds old.
bool is_fresh(held kind);

}  // namespace library
