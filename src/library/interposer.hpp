// The watch of `cuctx run`, which the front's stubs lead to.
#pragma once

namespace library {

/// Says in one line, once, if the program can reach the driver behind the front, or has no front at all.
void look_for_bypass();

}  // namespace library
