#include "calls.hpp"

#include <dlfcn.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <cuctx/detail/base/platform.hpp>
#include <memory>

#include "../stacks/python_memory.hpp"

using namespace cuctx::detail;
using namespace library;

namespace {

std::atomic<const python_calls*> found{nullptr};
std::atomic<bool> has_ended{false};

template <class Pointer>
bool find(const python_interpreter& python, const char* name, Pointer& into) {
  into = reinterpret_cast<Pointer>(dlsym(python.binary, name));
  return into != nullptr;
}

struct job {
  std::function<void()> step;
  std::atomic<bool> is_done{false};
};

struct raised_error {
  py_object *type = nullptr, *value = nullptr, *trace = nullptr;
};

bool is_agents(py_object* trace) {
  const py_reference frame(py().PyObject_GetAttrString(trace, "tb_frame"));
  const py_reference code(frame.get() != nullptr ? py().PyObject_GetAttrString(frame.get(), "f_code")
                                                 : nullptr);
  const py_reference file(code.get() != nullptr ? py().PyObject_GetAttrString(code.get(), "co_filename")
                                                : nullptr);
  return file.get() != nullptr && py().PyUnicode_CompareWithASCIIString(file.get(), agent_file) == 0;
}

/// One thread cancels another with a mere class. The agent's own errors have a message, or are for memory.
bool is_cancellation(const raised_error& error) {
  const py_reference arguments(py().PyObject_GetAttrString(error.value, "args"));
  return error.type != *py().memory_error && arguments.get() != nullptr &&
         py().PyTuple_Size(arguments.get()) == 0;
}

/// A frame that isn't the agent's own is a handler's, or else it fails at every try.
bool is_interruption(const raised_error& error) {
  if (py().PyErr_GivenExceptionMatches(error.type, *py().exception) == 0) return true;
  for (py_object* trace = error.trace; trace != nullptr && trace != py().none;) {
    if (!is_agents(trace)) return true;
    // The entry before it keeps it alive.
    trace = py_reference(py().PyObject_GetAttrString(trace, "tb_next")).get();
  }
  return is_cancellation(error);
}

void drop(const raised_error& error) {
  py().PyErr_Restore(error.type, error.value, error.trace);
  py().PyErr_Clear();
}

int raise_again(void* given) {
  const std::unique_ptr<raised_error> error(static_cast<raised_error*>(given));
  py().PyErr_Restore(error->type, error->value, error->trace);
  return -1;
}

/// Only the main thread has signals and pending calls.
void raise_later(const raised_error& error) {
  if (syscall(SYS_gettid) != getpid()) {
    py().PyThreadState_SetAsyncExc(pthread_self(), error.type);
    drop(error);
  } else if (auto* kept = new (std::nothrow) raised_error(error)) {
    py().Py_AddPendingCall(raise_again, kept);
  }
}

/// The collector would run the program's destructors.
void run_undisturbed(const std::function<void()>& step) {
  py_object *type = nullptr, *value = nullptr, *trace = nullptr;
  py().PyErr_Fetch(&type, &value, &trace);
  const bool collects = py().PyGC_Disable() != 0;
  run_bytecode(step);
  if (collects) py().PyGC_Enable();
  py().PyErr_Restore(type, value, trace);
}

void* run_job(void* given) {
  const std::unique_ptr<std::shared_ptr<job>> own(static_cast<std::shared_ptr<job>*>(given));
  if (running_python() == nullptr) return nullptr;
  const int state = py().PyGILState_Ensure();
  run_undisturbed((*own)->step);
  py().PyGILState_Release(state);
  (*own)->is_done = true;
  return nullptr;
}

/// The caller may hold a lock that the owner of the GIL waits for, so it never waits for the GIL itself.
bool run_on_own_thread(std::function<void()> step) {
  const auto shared = std::make_shared<job>();
  shared->step = std::move(step);
  auto given = std::make_unique<std::shared_ptr<job>>(shared);
  platform::thread_handle thread{};
  sigset_t inherited;
  if (!platform::start_thread(thread, inherited, run_job, given.get())) return false;
  static_cast<void>(given.release());  // NOLINT(bugprone-unused-return-value): the thread has it.
  platform::detach_thread(thread);
  const double deadline = platform::monotonic_seconds() + 1;
  while (!shared->is_done && platform::monotonic_seconds() < deadline) platform::sleep_for(0.0005);
  return shared->is_done;
}

}  // namespace

void library::prepare_python_calls() noexcept {
  const python_interpreter* python = find_python();
  if (found != nullptr || python == nullptr || !python->is_known) return;
  python_calls calls{};
  calls.interpreter = python;
  const int minor = python->layout.minor;
  bool has_all = find(*python, minor < 13 ? "_PyThreadState_UncheckedGet" : "PyThreadState_GetUnchecked",
                      calls.running_thread) &&
                 (minor > 11 || find(*python, "_PyEval_SetTrace", calls.set_trace_of)) &&
                 find(*python, "PyExc_Exception", calls.exception) &&
                 find(*python, "PyExc_ImportError", calls.import_error) &&
                 find(*python, "PyExc_MemoryError", calls.memory_error) &&
                 find(*python, "_Py_NoneStruct", calls.none);
#define CUCTX_FIND(name, ...) has_all = has_all && find(*python, #name, calls.name);
  CUCTX_PYTHON_FUNCTIONS(CUCTX_FIND)
#undef CUCTX_FIND
  if (has_all) found = new (std::nothrow) python_calls(calls);
}

const python_calls* library::running_python() noexcept {
  prepare_python_calls();
  const python_calls* calls = found;
  return calls != nullptr && !has_ended && calls->interpreter->is_initialized() != 0 ? calls : nullptr;
}

void library::note_end_of_python() { has_ended = true; }

const python_calls& library::py() { return *found; }

void library::run_bytecode(const std::function<void()>& step) {
  constexpr std::size_t most_tries = 3;
  raised_error interruptions[most_tries];
  std::size_t count = 0;
  while (count < most_tries) {
    attempt(step);
    raised_error error;
    py().PyErr_Fetch(&error.type, &error.value, &error.trace);
    if (error.type == nullptr) break;
    py().PyErr_NormalizeException(&error.type, &error.value, &error.trace);
    if (!is_interruption(error)) {
      drop(error);
      break;
    }
    interruptions[count++] = error;
  }
  // What fails every time is no signal, but perhaps an audit hook that forbids `compile`.
  std::for_each_n(interruptions, count, count == most_tries ? drop : raise_later);
}

bool library::run_with_gil(python_work kind, std::function<void()> step) {
  if (running_python() == nullptr) return false;
  const platform::uncancelled whole;
  const python_interpreter& python = *py().interpreter;
  void* own = python.this_thread();
  if (own == nullptr || py().running_thread() != own) return run_on_own_thread(std::move(step));
  void* main = python.main_interpreter();
  if (still_memory::read<void*>(reinterpret_cast<std::uintptr_t>(own) + python_layout::thread_interpreter) !=
      main)
    return false;
  // Bytecode would hand the GIL to any other thread, which might then wait for a lock of this one's.
  if (kind == python_work::with_bytecode &&
      (python.first_thread(main) != own || py().PyThreadState_Next(own) != nullptr))
    return false;
  run_undisturbed(step);
  return true;
}
