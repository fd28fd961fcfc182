// Stands for a launch: tests/python/scripts/python_stacks.py calls it by ctypes.
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#include "../../src/library/stacks/python_stack.hpp"

namespace {

thread_local library::python_stack stack;

template <class Read>
void keeping_errno(Read read) {
  errno = EDOM;
  read();
  if (errno != EDOM) std::abort();
}

/// As a container's rules may, for this thread alone.
bool refuse_process_vm_readv() {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(rules), rules};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

}  // namespace

extern "C" {

const library::python_stack* probe_read() {
  keeping_errno([] { library::read_python_stack(stack); });
  return &stack;
}

/// For the interpreter's fast paths, which only builtin functions take: this is the body of one.
void* probe_builtin(void* self, void* const*, long) {
  probe_read();
  reinterpret_cast<void (*)(void*)>(dlsym(RTLD_DEFAULT, "Py_IncRef"))(self);
  return self;
}

const library::python_stack* probe_last() { return &stack; }

const library::python_stack* probe_read_on_new_thread() {
  std::thread([&into = stack] { library::read_python_stack(into); }).join();
  return &stack;
}

const library::python_stack* probe_backward() {
  keeping_errno([] {
    if (library::read_backward_caller(stack) != (stack.count != 0)) std::abort();
  });
  return &stack;
}

/// As PyTorch's engine: the caller waits for a thread that Python never saw.
const library::python_stack* probe_run_engine() {
  std::thread([&into = stack] { into = *probe_backward(); }).join();
  return &stack;
}

const library::python_stack* probe_run_confined_engine() {
  std::thread([&into = stack] {
    if (!refuse_process_vm_readv()) std::abort();
    into = *probe_backward();
  }).join();
  return &stack;
}

/// As a daemon thread that is in a long call while Python ends.
void probe_read_for_ever() {
  for (;;) {
    probe_read();
    probe_backward();
  }
}

void probe_read_at_exit() {
  std::atexit([] { std::printf("frames at exit: %zu\n", probe_read()->count + probe_backward()->count); });
}

const char* probe_binary() {
  Dl_info place;
  const void* const code = library::python_code();
  return code != nullptr && dladdr(code, &place) != 0 ? place.dli_fname : "";
}

const char* probe_problem() {
  static const auto* const problem = new std::string(library::python_problem());
  return problem->c_str();
}

/// The innermost line, or -1 with no frames.
int probe_line() { return probe_read()->count == 0 ? -1 : stack.places[0]->line; }

}  // extern "C"
