// Under `cuctx run`, brings a report to the Python exception that follows from its error.
#pragma once

namespace library {

void postpone_reports();

/// Has Python call cuctx as it ends. It does so once, however often this is called.
void follow_python_exit();

}  // namespace library
