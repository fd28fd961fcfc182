// Finds out whether the program can reach the driver behind the front, where no watch sees it.
#pragma once

#include <string>

namespace library {

/// Gives up cuctx's own handle of the driver, which the front keeps loaded. `path` must last.
void release_driver(void* handle, const char* path);

/// `code` is an address in a binary that has asked the front for the driver's functions.
void note_user_of_driver(const void* code) noexcept;

/// Says in one line, once, if the program holds the driver itself, or has no front at all.
void look_for_bypass();

/// Says `line`, unless an earlier one was said, and weakens the verdicts from now on.
void note_bypass(const std::string& line);

}  // namespace library
