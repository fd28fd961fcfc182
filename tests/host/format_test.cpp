// What fmt formats for cuctx, and what cuctx gives fmt to format.
#include <fmt/format.h>

#include <cuctx/cuctx.hpp>

#include "support/reports.hpp"

using namespace test;

namespace {

struct tile {
  int rows, columns;
};

struct connection {
  explicit connection(std::string to) : peer(std::move(to)) {}
  connection(const connection&) = delete;
  std::string peer;
};

enum class phase : std::uint8_t { prefill, decode };
enum class unformatted_phase : std::uint8_t { prefill, decode };
struct broken {};

struct layer {
  virtual ~layer() = default;
  virtual const char* kind() const { return "layer"; }
};
struct attention : layer {
  const char* kind() const override { return "attention"; }
};

struct without_specification {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
};

cuctx::report report_here() {
  return report_of([] { CUCTX_CHECK(cudaErrorInvalidSymbol); });
}

std::string values_here() { return json_at(report_here().json(), "/noticed/scopes/0/values"); }

}  // namespace

template <>
struct fmt::formatter<tile> : without_specification {
  auto format(const tile& t, format_context& context) const {
    return fmt::format_to(context.out(), "{}x{}", t.rows, t.columns);
  }
};

template <>
struct fmt::formatter<layer> : without_specification {
  auto format(const layer& l, format_context& context) const {
    return fmt::format_to(context.out(), "{}", l.kind());
  }
};

template <>
struct fmt::formatter<connection> : without_specification {
  auto format(const connection& c, format_context& context) const {
    return fmt::format_to(context.out(), "to {}", c.peer);
  }
};

template <>
struct fmt::formatter<phase> : without_specification {
  auto format(phase p, format_context& context) const {
    return fmt::format_to(context.out(), "{}", p == phase::decode ? "decode" : "prefill");
  }
};

template <>
struct fmt::formatter<broken> : without_specification {
  format_context::iterator format(broken, format_context&) const { throw std::logic_error("no text"); }
};

TEST_CASE("a type with a formatter is a scope's value, as it was when the scope began") {
  tile shape{16, 8};
  connection link("rank 3");
  CUCTX_SCOPE("gemm", shape, cuctx::value("warp", tile{4, 2}), link, cuctx::value("again", link));
  shape.rows = 0;
  link.peer = "nobody";
  CHECK(values_here() == R"({"again":"to rank 3","link":"to rank 3","shape":"16x8","warp":"4x2"})");
  CHECK(has(report_here().text(), R"(in gemm {shape="16x8", warp="4x2")"));
}

TEST_CASE("an enum stays a number, and has a name too if it has a formatter") {
  const phase named = phase::decode;
  const unformatted_phase plain = unformatted_phase::decode;
  CUCTX_SCOPE("step", named, plain, cuctx::value("value", phase::prefill));
  CHECK(values_here() == R"({"named":1,"named.text":"decode","plain":1,"value":0,"value.text":"prefill"})");
  CHECK(has(report_here().text(), "{named=decode, plain=1, value=prefill}"));
}

TEST_CASE("a named value isn't sliced") {
  const attention derived;
  CUCTX_SCOPE("step", cuctx::value("layer", static_cast<const layer&>(derived)));
  CHECK(values_here() == R"({"layer":"attention"})");
}

TEST_CASE("a formatter that throws costs only its own text") {
  const broken bad;
  const int after = 7;
  CUCTX_SCOPE("step", bad, after);
  CHECK(values_here() == R"x({"after":7,"bad":"{} (formatting failed)"})x");
  const cuctx::report r = report_of([&] { CUCTX_CHECK_MSG(cudaErrorInvalidSymbol, "for {}", bad); });
  CHECK(r.noticed.message == "for {} (formatting failed)");
}

TEST_CASE("long formatted text is cut visibly, between two characters") {
  std::string accents;
  for (int i = 0; i < 400; ++i) accents += "é";
  const connection fits(std::string(252, 'x'));
  const connection too_long(accents);
  CUCTX_SCOPE("step", fits, too_long);
  const std::vector<cuctx::named_value> values = report_here().noticed.scopes.at(0).values;
  CHECK(values.at(0).text == "to " + fits.peer);
  CHECK(values.at(1).text == "to " + accents.substr(0, 248) + "…");
}

TEST_CASE("a message is a scope's item, a named value or its name") {
  CUCTX_SCOPE(cuctx::message("layer {:02}", 7), cuctx::message("shard {} of {}", 1, tile{2, 3}),
              cuctx::value("rate", cuctx::message("{:.1f}", 0.26)));
  const cuctx::scope inner{cuctx::message("head {}", 4)};
  const cuctx::report r = report_here();
  CHECK(r.noticed.scopes.at(0).name == "head 4");
  CHECK(r.noticed.scopes.at(1).name == "layer 07");
  CHECK(json_at(r.json(), "/noticed/scopes/1/values") == R"({"message":"shard 1 of 2x3","rate":"0.3"})");
}

TEST_CASE("a check's message is made only when the check fails") {
  int evaluations = 0;
  CUCTX_CHECK_MSG(cudaSuccess, "layer {}", ++evaluations);
  CUCTX_WARN_MSG(cudaSuccess, "layer {}", ++evaluations);
  CHECK(evaluations == 0);
  const cuctx::report r =
      report_of([&] { CUCTX_CHECK_MSG(cudaErrorInvalidSymbol, "layer {}", ++evaluations); });
  CHECK(evaluations == 1);
  CHECK(r.noticed.expression == "cudaErrorInvalidSymbol");
  CHECK(has(r.text(), "layer 1"));
  CHECK(json_at(r.json(), "/noticed/message") == R"("layer 1")");
  CHECK(json_at(report_here().json(), "/noticed/message").empty());
}

TEST_CASE("WARN_MSG gives the handler its message, and never throws for an argument") {
  std::vector<std::string> messages;
  cuctx::set_handler([&](const cuctx::report& r) { messages.push_back(r.noticed.message); });
  CUCTX_WARN_MSG(cudaErrorInvalidSymbol, "no arguments");
  CUCTX_WARN_MSG(cudaErrorInvalidSymbol, "{}", messages.at(9));
  CHECK(messages == std::vector<std::string>{"no arguments", ""});
}

TEST_CASE("braces and controls in a message's arguments stay text") {
  const std::string name = "{} {0} %s\n";
  const cuctx::report r = report_of([&] { CUCTX_CHECK_MSG(cudaErrorInvalidSymbol, "{{{}}}", name); });
  CHECK(json_at(r.json(), "/noticed/message") == R"("{{} {0} %s\n}")");
  CHECK(has(r.text(), R"({{} {0} %s\x0a})"));
  CHECK(fmt::format("{}", r) == r.text());
}

TEST_CASE("hints and tensors have formatters, which take a string's specifications") {
  CHECK(fmt::format("{}", cuctx::hint{"mine", cuctx::confidence::likely, "It is {}.", "Mend it."}) ==
        "[likely] mine: It is {}. Mend it.");
  CHECK(fmt::format("{:.>20}", cuctx::hint{"a", cuctx::confidence::proven, "b", ""}) ==
        ".......[proven] a: b");

  const float* data = nullptr;
  cuctx::tensor q("q", data, {2, 3});
  CHECK(fmt::format("{}", q) == "q float32[2, 3]");
  CHECK(fmt::format("{}", q.owned_by_framework(1)) == "q float32[2, 3] cuda:1");
  CUCTX_SCOPE("step", q.owned_by_framework(cuctx::tensor::host));
  CHECK(fmt::format("{}", report_here().noticed.scopes.at(0).tensors.at(0)) == "q float32[2, 3] cpu");
}
