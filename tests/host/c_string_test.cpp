// A `char*` in a scope is as often a workspace on the GPU as it is a string.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstring>
#include <cuctx/cuctx.hpp>

#include "support/child.hpp"
#include "support/reports.hpp"

using namespace test;

namespace {

/// Two readable pages, and then one that isn't.
struct pages {
  pages() { REQUIRE(mprotect(unreadable, size, PROT_NONE) == 0); }

  std::size_t size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  char* first =
      static_cast<char*>(mmap(nullptr, 3 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  char* unreadable = first + 2 * size;
};

char* placed(const std::string& bytes, char* at) {
  bytes.copy(at, bytes.size());
  return at;
}

/// "pointer" or the text, if a plain item and a cuctx::value agree on that.
std::string shown(char* given) {
  errno = EDOM;
  const cuctx::scope named{"named", cuctx::value("v", static_cast<const char*>(given))};
  CUCTX_SCOPE("plain", given);
  if (errno != EDOM) return "errno has changed";
  CUCTX_TRY(cudaErrorInvalidSymbol);
  const cuctx::report r = cuctx::last_report().value();
  const cuctx::named_value& item = r.noticed.scopes.at(0).values.at(0);
  const cuctx::named_value& value = r.noticed.scopes.at(1).values.at(0);
  if (item.kind != value.kind || item.text != value.text || item.bits != value.bits) return "they differ";
  const bool is_pointer =
      item.kind == cuctx::named_value::type::pointer && item.bits == reinterpret_cast<std::uintptr_t>(given);
  return is_pointer ? "pointer" : item.text;
}

void check_c_strings() {
  const pages memory;
  CHECK(shown(memory.unreadable) == "pointer");
  CHECK(shown(memory.unreadable + 3) == "pointer");
  CHECK(shown(reinterpret_cast<char*>(1)) == "pointer");
  CHECK(shown(nullptr) == "(null)");
  CHECK(shown(memory.first).empty());
  CHECK(shown(std::string("on the stack").data()) == "on the stack");
  CHECK(shown(placed("across two pages", memory.first + memory.size - 6)) == "across two pages");
  CHECK(shown(placed("ends", memory.unreadable - 5)) == "ends");
  CHECK(shown(placed("no end", memory.unreadable - 6)) == "no end");
  CHECK(shown(placed(std::string(300, 'x'), memory.first)) == std::string(252, 'x') + "…");
}

/// As the sandboxes of some containers do. It lasts as long as the process.
bool refuse_process_vm_readv() {
  sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(steps), steps};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

}  // namespace

TEST_CASE("a C string shows as far as it can be read, and otherwise as a pointer") { check_c_strings(); }

TEST_CASE("C strings show alike where process_vm_readv is refused") {
  const child_result child = in_child([] {
    if (!refuse_process_vm_readv()) _exit(77);
    CHECK(syscall(SYS_process_vm_readv, getpid(), nullptr, 0UL, nullptr, 0UL, 0UL) == -1);
    check_c_strings();
  });
  if (child.exit_code == 77) std::exit(77);
  CHECK(child.exit_code == 0);
  // The child's own checks speak only when they fail.
  CHECK(child.output.empty());
}
