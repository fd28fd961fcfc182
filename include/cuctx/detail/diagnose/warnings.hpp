// What `sync` mode says of a launch that it doesn't refuse.
#pragma once

#include "../base/checks.hpp"
#include "../model/declarations.hpp"
#include "../model/inquiry.hpp"
#include "extent_rules.hpp"
#include "value_rules.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// For a tensor in scope that no parameter's type speaks for.
inline finding broken_declaration(const suspect_launch& s, const tensor_info& tensor, std::uint32_t checks) {
  const operand o{operand::tie::by_address, tensor.address, &tensor.memory, &tensor, nullptr};
  for (const operand_rule test : {misaligned_pointer, not_contiguous, index_out_of_range, non_finite}) {
    if (finding broken = test(s, o); broken && (check_bit(broken->id) & checks) != 0) return broken;
  }
  return {};
}

/// Whether the launch has sizes in plain sight, and none of 64 bits.
inline bool has_only_narrow_sizes(const launch_info& launch) {
  bool any = false;
  for (const argument_info& argument : launch.arguments) {
    const parameter_info& parameter = argument.parameter;
    if (parameter.kind == parameter_info::type::pointer) continue;
    const bool is_size = is_integer(parameter.element) && !contains(lower_case(argument.value.name), "seed");
    const bool may_hide_size = parameter.element == dtype::opaque && parameter.alignment >= 8;
    if (may_hide_size || (is_size && parameter.bytes == 8)) return false;
    any = any || is_size || (parameter.element == dtype::opaque && parameter.alignment == 4);
  }
  return any && launch.arguments_cut == 0;
}

/// Gathers the warnings of one launch. `is_new` says whether a key comes for the first time.
class warner {
 public:
  warner(inquiry& q, report& r, bool (*is_new)(const std::string&))
      : q_(q), r_(r), is_new_(is_new), s_(q, q.blame.launches[0]) {}

  /// The hints that the report has already are broken declarations of work that can't be refused.
  void find_all() {
    const launch_info& launch = s_.launch;
    std::vector<hint> broken;
    broken.swap(r_.hints);
    for (hint& h : broken) warn(h.id, "a declaration is broken", h);
    for (const tensor_info& tensor : launch.tensors) look_at(tensor, {true, nullptr});
    for (const scope_info& scope : launch.scopes) {
      for (const tensor_info& tensor : scope.tensors) look_at(tensor, receipt_of(launch, tensor));
    }
    if (launch.declarations_cut && wants("unchecked-declaration") &&
        (q_.checks & declaration_checks()) != 0) {
      warn("cut", "a declaration is not checked",
           possible("unchecked-declaration",
                    "A tensor with declarations was cut from the arguments or the scopes, for lack of room.",
                    "Put it earlier in its list, or in an inner scope of its own."));
    }
    for (const operand& o : s_.operands) {
      if (o.tensor != nullptr || o.argument->parameter.bytes == 0 || !is_allocation(*o.memory) ||
          o.memory->base != o.address || o.memory->bytes / o.argument->parameter.bytes <= most_elements ||
          tensor_at(o.address, launch.tensors, launch.scopes) != nullptr)
        continue;
      overflow("large allocation",
               words("{} is the start of an allocation with room for {} elements of its type",
                     operand_phrase(o), o.memory->bytes / o.argument->parameter.bytes));
    }
  }

 private:
  static constexpr std::uint64_t most_elements = std::uint64_t{1} << 31;

  bool wants(const char* check) const { return (q_.checks & check_bit(check)) != 0; }

  void look_at(const tensor_info& tensor, receipt received) {
    if (!received.is_possible) return;
    const tensor_reach reach = reach_of(tensor);
    const std::uint64_t span = reach.above != 0 ? (reach.below + reach.above) / tensor.element_bytes : 0;
    const std::uint64_t elements = span > element_count(tensor) ? span : element_count(tensor);
    if (received.doubt == nullptr && elements > most_elements && tensor.address != 0)
      overflow("large tensor", words("{} spans {} elements", tensor_phrase(tensor), elements));
    if (!has_declarations(tensor) || !wants("unchecked-declaration")) return;

    if (finding broken = received.doubt != nullptr ? broken_declaration(s_, tensor, q_.checks) : finding()) {
      broken->confidence = confidence::possible;
      broken->evidence += words(" The launch may not use it: {}.", received.doubt);
      const std::string reason = broken->id + received.doubt;
      warn(reason, "a declaration is broken, in a tensor that the launch may use", std::move(broken));
    }
    // A shape that was given without strides is contiguous, and has none once it is cut.
    if (!strides_known(tensor) && !tensor.strides.empty()) {
      if (tensor.must_be_contiguous && wants("not-contiguous"))
        skip(tensor, "contiguous", too_many_dimensions);
      if (tensor.must_align_to != 0 && wants("misaligned-pointer"))
        skip(tensor, "aligned", too_many_dimensions);
    } else if (tensor.must_align_to != 0 && tensor.element_bytes == 0 && !is_contiguous(tensor) &&
               wants("misaligned-pointer")) {
      skip(tensor, "aligned", "the size of its elements isn't known");
    }
    if (tensor.indices_below && wants("index-out-of-range"))
      skip(tensor, "to hold indices",
           is_integer(tensor.type) ? why_unscanned(tensor) : "its dtype is no integer");
    if (declares_finite(tensor) && wants("non-finite"))
      skip(tensor, "finite", tensor.type != dtype::opaque ? why_unscanned(tensor) : "its dtype isn't known");
  }

  const char* why_unscanned(const tensor_info& tensor) const {
    if (tensor.scanned) return nullptr;
    if (s_.launch.captured()) return "values can't be read while a graph is captured";
    if (s_.launch.stream == 0) return "the work's stream isn't known";
    const char* obstacle = scan_obstacle(tensor);
    return obstacle != nullptr ? obstacle : "the driver could not load or run the scan";
  }

  void skip(const tensor_info& tensor, const char* declared, const char* reason) {
    if (reason == nullptr) return;
    warn(reason, "a declaration is not checked",
         possible(
             "unchecked-declaration",
             words("{} is declared {}, which is not checked: {}.", tensor_phrase(tensor), declared, reason),
             s_.launch.captured()
                 ? "Run the same launch once outside the capture."
                 : "Describe the tensor in a way that can be checked, or drop the declaration."));
  }

  void overflow(const char* reason, const std::string& facts) {
    if (!wants("int32-overflow") || !has_only_narrow_sizes(s_.launch)) return;
    warn(reason, "32-bit offsets may overflow",
         possible(
             "int32-overflow",
             facts + ", and no size or stride of the launch has 64 bits. An `int` offset ends at 2147483647.",
             wide_offset_advice));
  }

  /// The launch at which a reason is new names every tensor that has it.
  void warn(const std::string& reason, const char* headline, finding h) {
    const std::string key =
        words("{}:{}:{}", s_.launch.file.empty() ? s_.launch.kernel : s_.launch.file, s_.launch.line, reason);
    if (is_new_(key)) fresh_ += key + "\n";
    if (!contains(fresh_, key + "\n")) return;
    if (r_.hints.empty()) {
      q_.status = {"cuctx", 0, "warning", headline};
      r_.notes.push_back(words(
          "The launch goes ahead, and this is said once for its line. To silence it, set "
          "CUCTX_SKIP_CHECKS={} or call cuctx::skip_check.",
          h->id == "int32-overflow" || h->confidence != confidence::possible ? h->id
                                                                             : "unchecked-declaration"));
    }
    r_.hints.push_back(std::move(*h));
  }

  inquiry& q_;
  report& r_;
  bool (*is_new_)(const std::string&);
  const suspect_launch s_;
  std::string fresh_;
};

CUCTX_DETAIL_COLD_END
