#include "python_interpreter.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <new>

#include "python_memory.hpp"

namespace library {
namespace {

template <class Pointer>
bool find_symbol(void* binary, const char* name, Pointer& into) {
  void* const symbol = dlsym(binary, name);
  into = reinterpret_cast<Pointer>(symbol);
  return symbol != nullptr;
}

/// The first word of the text, such as "3.13.0rc1".
void copy_version(const char* (*version_text)(), char (&into)[32]) {
  // Older versions print the text anew into one buffer at each call, so another thread may have cut it short.
  for (int attempt = 0; attempt < 1000; ++attempt) {
    std::snprintf(into, sizeof into, "%s", version_text());
    if (char* const end = std::strchr(into, ' ')) {
      *end = '\0';
      return;
    }
    sched_yield();
  }
}

/// As PY_VERSION_HEX for a final release, which a distribution may mark with "+". Else 0.
std::uint32_t version_number(const char* text) {
  std::uint32_t number = 0;
  for (int part = 0; part < 3; ++part) {
    if (part > 0 && *text++ != '.') return 0;
    char* end = nullptr;
    number = (number | static_cast<std::uint8_t>(std::strtoul(text, &end, 10))) << 8;
    text = end;
  }
  return *text == '\0' || *text == '+' ? number | 0xf0 : 0;
}

bool learn_layout(void* binary, std::uint32_t version, python_interpreter& python) {
  const void* runtime = nullptr;
  std::uintptr_t type_type = 0;
  const bool has_symbols = find_symbol(binary, "_PyRuntime", runtime) &&
                           find_symbol(binary, "PyType_Type", type_type) &&
                           find_symbol(binary, "PyCode_Type", python.code_type) &&
                           find_symbol(binary, "PyUnicode_Type", python.string_type) &&
                           find_symbol(binary, "PyBytes_Type", python.bytes_type) &&
                           find_symbol(binary, "PyCell_Type", python.cell_type) &&
                           find_symbol(binary, "Py_IsInitialized", python.is_initialized) &&
                           find_symbol(binary, "PyGILState_GetThisThreadState", python.this_thread) &&
                           find_symbol(binary, "PyInterpreterState_Main", python.main_interpreter) &&
                           find_symbol(binary, "PyInterpreterState_ThreadHead", python.first_thread);
  if (!has_symbols) return false;
  const std::optional<python_layout> layout = python_layout_of(version, runtime);
  if (!layout) return false;
  python.layout = *layout;
  // Free-threaded and Py_TRACE_REFS builds begin each object with a longer head.
  return still_memory::read<std::uintptr_t>(python.code_type + python_layout::object_type) == type_type &&
         still_memory::read<std::size_t>(python.code_type + python_layout::type_size) == layout->code.size;
}

bool describe(void* binary, python_interpreter& python) {
  const char* (*version_text)() = nullptr;
  const bool is_pypy = !find_symbol(binary, "Py_GetVersion", version_text);
  if (is_pypy && !find_symbol(binary, "PyPy_GetVersion", version_text)) return false;
  python.code = reinterpret_cast<const void*>(version_text);
  // The handle is never closed, so that the program's dlclose can't take the functions away.
  if (Dl_info place; dladdr(python.code, &place) != 0) dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (is_pypy) {
    std::snprintf(python.name, sizeof python.name, "PyPy");
    return true;
  }
  python.binary = binary;
  find_symbol(binary, "PyGILState_Check", python.holds_gil);
  char version[32];
  copy_version(version_text, version);
  std::snprintf(python.name, sizeof python.name, "Python %s", version);
  python.is_known = learn_layout(binary, version_number(version), python);
  return true;
}

/// A program that embeds Python may load it with RTLD_LOCAL, and then only its file name gives it away.
bool describe_local(python_interpreter& python) {
  char path[PATH_MAX] = {};
  dl_iterate_phdr(
      [](dl_phdr_info* loaded, std::size_t, void* into) {
        const char* const slash = std::strrchr(loaded->dlpi_name, '/');
        if (slash == nullptr || std::strncmp(slash, "/libpython", 10) != 0) return 0;
        if (slash[10] < '0' || slash[10] > '9') return 0;
        std::snprintf(static_cast<char*>(into), PATH_MAX, "%s", loaded->dlpi_name);
        return 1;
      },
      path);
  void* const binary = path[0] == '\0' ? nullptr : dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (binary == nullptr) return false;
  const bool is_python = describe(binary, python);
  dlclose(binary);
  return is_python;
}

unsigned long long count_loads() {
  unsigned long long count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* loaded, std::size_t, void* into) {
        *static_cast<unsigned long long*>(into) = loaded->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

std::int64_t milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

std::atomic<const python_interpreter*> found{nullptr};
std::atomic<std::int64_t> next_search{0};
std::atomic<unsigned long long> loads_searched{0};
std::atomic<pid_t> first_searcher{0};

/// A fork doesn't release the lock of dl_iterate_phdr, which an earlier search may have held just then.
bool may_list_libraries() {
  pid_t earlier = 0;
  return first_searcher.compare_exchange_strong(earlier, getpid()) || earlier == getpid();
}

/// Threads search side by side: one that waited for another might hold the loader's lock.
const python_interpreter* search() {
  constexpr std::int64_t pause_in_milliseconds = 100;
  const std::int64_t now = milliseconds();
  if (now < next_search.load()) return nullptr;
  const kept_errno kept;
  const bool may_list = may_list_libraries();
  const unsigned long long loads = may_list ? count_loads() : 0;
  python_interpreter python{};
  if (!may_list || loads != loads_searched.load()) {
    const bool is_found = describe(RTLD_DEFAULT, python) || (may_list && describe_local(python));
    dlerror();
    if (is_found) {
      const python_interpreter* const own = new (std::nothrow) python_interpreter(python);
      const python_interpreter* earlier = nullptr;
      if (found.compare_exchange_strong(earlier, own)) return own;
      delete own;
      return earlier;
    }
  }
  loads_searched.store(loads);
  next_search.store(now + pause_in_milliseconds);
  return nullptr;
}

}  // namespace

const python_interpreter* find_python() noexcept {
  const python_interpreter* const python = found.load(std::memory_order_acquire);
  return python != nullptr ? python : search();
}

}  // namespace library
