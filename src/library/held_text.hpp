// Keeps a report back, so that it follows the traceback, or isn't printed twice. It is printed after five
// seconds, at exit, or when the process dies in any other way.
#pragma once

#include <string>

namespace library {

/// In the order that they are printed in.
enum class held : unsigned char {
  unraised,  ///< An error that the program may yet handle. Of sudden deaths, it outlasts only an abort.
  ending,    ///< The error that the program is ending with.
  fault
};

/// Five seconds from now, on the monotonic clock.
double end_of_grace();

/// Replaces the text of this kind.
void hold_text(held kind, const std::string& text, double due = end_of_grace());
/// It won't be printed. False if it had been, or if there was none.
bool release_text(held kind);

}  // namespace library
