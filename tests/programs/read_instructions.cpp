// `read_instructions ARCH FILE` prints what cuctx makes of each instruction in FILE, as a line of JSON.
#include <cuctx/detail/collect/dump/instruction.hpp>
#include <fstream>
#include <iostream>

int main(int argc, char** argv) {
  namespace detail = cuctx::detail;
  if (argc != 3) return 2;
  std::ifstream in(argv[2]);
  for (detail::instruction i{{}, std::stoi(argv[1])}; in >> std::hex >> i.words[0] >> i.words[1];) {
    const detail::addressing a = detail::addressing_of(i);
    std::cout << R"({"bytes": )" << i.access_bytes() << R"(, "known": )" << a.is_known << R"(, "base": )"
              << a.base << R"(, "scale": )" << a.scale << R"(, "uniform": )" << a.uniform << R"(, "offset": )"
              << a.offset << R"(, "goes_on": )" << i.goes_on() << R"(, "jumps": )" << i.jumps()
              << R"(, "distance": )" << i.distance() << R"(, "keeps": [)" << detail::reg::zero;
    for (unsigned r = 0; r < detail::reg::count && i.result_count() != detail::reg::count; ++r) {
      if (!i.may_write(r)) std::cout << ',' << r;
    }
    std::cout << "]}\n";
  }
}
