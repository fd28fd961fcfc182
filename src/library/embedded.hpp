// The files of python/ that the build puts into the library, so that `cuctx run` needs no Python package.
#pragma once

namespace library {

extern const char* const pytorch_knowledge;
extern const char* const agent_source;

}  // namespace library
