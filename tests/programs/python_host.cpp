// A program that embeds Python late and with RTLD_LOCAL, restarts it, and unloads it.
// Usage: python_host PROBE LIBPYTHON [SCRIPT...]. A script finds the probe as the builtin function `probe`.
#include <dlfcn.h>

#include <chrono>
#include <cstdio>
#include <thread>

namespace {

template <class Function>
Function* function_of(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

int (*probe_line)();
void* (*python_integer)(long);

void* probe(void*, void*) { return python_integer(probe_line()); }

/// A PyMethodDef with METH_NOARGS. ctypes would need the symbols of Python to be global.
struct {
  const char* name = "probe";
  void* (*function)(void*, void*) = probe;
  int flags = 4;
  const char* documentation = nullptr;
} method;

void run_script(void* python, const char* script) {
  function_of<void(int)>(python, "Py_InitializeEx")(0);
  void* const builtin =
      function_of<void*(void*, void*, void*)>(python, "PyCFunction_NewEx")(&method, nullptr, nullptr);
  void* const module = function_of<void*(const char*)>(python, "PyImport_AddModule")("__main__");
  function_of<int(void*, const char*, void*)>(python, "PyModule_AddObject")(module, "probe", builtin);
  function_of<int(const char*, void*)>(python, "PyRun_SimpleStringFlags")(script, nullptr);
  std::printf("idle %d\n", probe_line());
  function_of<void()>(python, "Py_Finalize")();
  std::printf("finalized %d\n", probe_line());
}

}  // namespace

int main(int count, char** arguments) {
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  void* const library = count >= 3 ? dlopen(arguments[1], RTLD_NOW) : nullptr;
  if (library == nullptr) return 1;
  probe_line = function_of<int()>(library, "probe_line");
  auto* const binary = function_of<const char*()>(library, "probe_binary");
  std::printf("absent %d '%s'\n", probe_line(), binary());

  void* const python = dlopen(arguments[2], RTLD_NOW | RTLD_LOCAL);
  if (python == nullptr) return 1;
  python_integer = function_of<void*(long)>(python, "PyLong_FromLong");
  for (int wait = 0; wait < 1000 && *binary() == '\0'; ++wait)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  std::printf("loaded %d '%s'\n", probe_line(), binary());
  std::printf("problem '%s'\n", function_of<const char*()>(library, "probe_problem")());

  for (int index = 3; index < count; ++index) run_script(python, arguments[index]);
  dlclose(python);
  std::printf("closed %d\n", probe_line());
}
