// cuctx::all_launches in one file, for any build system. Link it with the options in
// all_launches/linker_options.
#if !defined(CUCTX_SEPARATE)
#define CUCTX_SEPARATE
#endif
#if !defined(CUCTX_HAS_BACKTRACE)
#define CUCTX_HAS_BACKTRACE 1
#endif
#define CUCTX_DETAIL_IN_PROGRAM
// The program may be built with it, and this file names both kinds of function itself.
#undef CUDA_API_PER_THREAD_DEFAULT_STREAM

// NOLINTBEGIN(bugprone-suspicious-include)
#include "all_launches/launches.cpp"
#include "all_launches/stacks.cpp"
#include "all_launches/wrappers.cpp"
#include "library/stacks/argument_names.cpp"
#include "library/stacks/counts.cpp"
#include "library/stacks/native_debug_info.cpp"
#include "library/stacks/native_file.cpp"
#include "library/stacks/native_fork_gate.cpp"
#include "library/stacks/native_frame_rule.cpp"
#include "library/stacks/native_frames.cpp"
#include "library/stacks/native_loader.cpp"
#include "library/stacks/native_memo.cpp"
#include "library/stacks/native_proof.cpp"
#include "library/stacks/native_stack.cpp"
#include "library/stacks/native_store.cpp"
#include "library/stacks/native_units.cpp"
#include "library/stacks/owners.cpp"
#include "library/stacks/shown_frames.cpp"
#include "library/stacks/sources.cpp"
// NOLINTEND(bugprone-suspicious-include)
