// A native stack as a report shows it.
#pragma once

#include <cuctx/report.hpp>

#include "native_stack.hpp"

namespace library {

/// Gives the frame its line's text, unless it is folded.
void add_source(cuctx::frame_info& frame, std::time_t known_since);

void add_cut(std::vector<cuctx::frame_info>& stack, bool is_python);

/// With `own_only`, just the program's frames that have lines.
void add_native_frames(const std::vector<native_frame>& frames, bool own_only, cuctx::launch_info& launch);

/// A launch that no macro saw takes the place of its innermost frame.
void place_by_stack(cuctx::launch_info& launch);

void note_missing_lines(cuctx::report& r);

}  // namespace library
