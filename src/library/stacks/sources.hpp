// The text of the program's source files, for a report.
#pragma once

#include <ctime>
#include <memory>
#include <string>

namespace library {

/// Null if the file can't be read, is larger than 16 MB, or was written after `known_since`: its lines may
/// have moved.
std::shared_ptr<const std::string> source_text(const std::string& file, std::time_t known_since);

/// For source that is in no file.
void give_source_text(const char* file, const char* text);

}  // namespace library
