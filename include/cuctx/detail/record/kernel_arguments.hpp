// Writes the arguments of a launch that CUDA was given as bytes.
#pragma once

#include "bracket.hpp"
#include "parameters.hpp"

CUCTX_DETAIL_BEGIN

/// Of a real that is narrower than a `double`.
inline double real_from(std::uint64_t bits, dtype type) {
  if (type == dtype::float16) {
    const int exponent = static_cast<int>(bits >> 10U & 31U);
    const auto fraction = static_cast<double>(bits & 1023U);
    const double size = exponent == 31  ? fraction != 0 ? __builtin_nan("") : __builtin_inf()
                        : exponent == 0 ? __builtin_ldexp(fraction, -24)
                                        : __builtin_ldexp(fraction + 1024, exponent - 25);
    return bits >> 15U != 0 ? -size : size;
  }
  const auto narrow = static_cast<std::uint32_t>(type == dtype::bfloat16 ? bits << 16U : bits);
  float real = 0;
  std::memcpy(&real, &narrow, sizeof real);
  return real;
}

class kernel_arguments {
 public:
  /// Null if they can't be read. The section lasts until the next call.
  const section_head* write(const launched_kernel& kernel, void** each, void** extra) {
    const std::string_view buffer = each == nullptr ? buffer_in(extra) : std::string_view();
    if (kernel.parameters.empty()) return nullptr;
    wire_writer out(items_, sizeof items_);
    for (const typed_parameter& p : kernel.parameters) {
      const auto place = static_cast<std::size_t>(&p - kernel.parameters.data());
      std::size_t offset = p.offset;
      std::size_t bytes = p.bytes() != 0 ? p.bytes() : p.real_bytes;
      // Kernels that differ may share a plain name, and in turn a handle.
      if (!kernel.is_typed && !kernel.is_lasting && !kernel.find_parameter(place, offset, bytes)) break;
      if (each == nullptr && (offset > buffer.size() || bytes > buffer.size() - offset)) return nullptr;
      const char* value = each != nullptr ? static_cast<const char*>(each[place]) : buffer.data() + offset;
      if (value == nullptr) return nullptr;
      const bool has_type = kernel.is_typed && p.bytes() != 0;
      // Most other types of 4 bytes are enums.
      const bool is_number = kernel.is_typed ? bytes == 4 && !p.is_closure : bytes != 0 && bytes <= 8;
      if (!has_type && !is_number) {
        const std::uint16_t alignment = bytes == 0 ? 0 : bytes % 8 == 0 ? 8 : bytes % 4 == 0 ? 4 : 1;
        write_head(out, {static_cast<std::uint32_t>(bytes), alignment, item::opaque, p.head.element, 0});
        out.put_opaque({}, value, kernel.has_own_structs ? bytes : 0, p.is_closure);
      } else {
        has_type ? write_typed(out, p, value) : write_untyped(out, value, bytes);
      }
    }
    head_ = {section::arguments, static_cast<std::uint16_t>(sizeof head_ + out.size()), out.cut()};
    return &head_;
  }

 private:
  static std::uint64_t bits_at(const char* value, std::size_t bytes, bool is_signed) {
    std::uint64_t bits = 0;
    // A size that the compiler knows saves a call.
    bytes == 8   ? std::memcpy(&bits, value, 8)
    : bytes == 4 ? std::memcpy(&bits, value, 4)
                 : std::memcpy(&bits, value, bytes);
    const std::uint64_t sign = is_signed ? std::uint64_t{1} << (8 * bytes - 1) : 0;
    return (bits ^ sign) - sign;
  }

  static void write_one(wire_writer& out, std::string_view name, const parameter_head& head,
                        const char* value) {
    number n{head.kind,
             bits_at(value, head.kind == item::pointer ? 8 : head.bytes, head.kind == item::integer)};
    if (head.kind == item::float32) n.bits = number_of(real_from(n.bits, head.element)).bits;
    write_head(out, head);
    out.put(name, n);
  }

  static void write_typed(wire_writer& out, const typed_parameter& p, const char* value) {
    if (p.elements == 0) return write_one(out, {}, p.head, value);
    out.start(item::struct_begin, {}, 0);
    for (std::size_t i = 0; i < p.elements; ++i) {
      char digits[4];
      const char* end = std::to_chars(digits, digits + sizeof digits, i).ptr;
      if (p.is_dim3) digits[0] = "xyz"[i];
      write_one(out, {digits, static_cast<std::size_t>(end - digits)}, p.head,
                value + i * p.bytes() / p.elements);
    }
    out.start(item::struct_end, {}, 0);
  }

  /// Allocations lie high in the address space, but for pools, which CUDA knows.
  static bool is_address(std::uint64_t bits) {
    return bits >> 48U == 0 && (bits >> 44U != 0 || (bits >> 32U != 0 && memory_of_copy(bits, 0, 1).to != 0));
  }

  /// With no type, a number is an integer only if it would be absurd as a real. Otherwise its bits are shown.
  static void write_untyped(wire_writer& out, const char* value, std::size_t bytes) {
    parameter_head head{0, 0, item::opaque, dtype::opaque, 0};
    const std::uint64_t bits = bits_at(value, bytes, true);
    const std::uint64_t limit = std::uint64_t{1} << (bytes == 8 ? 52U : bytes == 2 ? 10U : 23U);
    if (bytes == 8 && is_address(bits)) head.kind = item::pointer;
    write_head(out, head);
    if (head.kind == item::pointer) return out.put({}, number{item::pointer, bits});
    if (bits + limit < 2 * limit) return out.put({}, number{item::integer, bits});
    char digits[24] = "bits 0x";
    const char* end = std::to_chars(digits + 7, digits + sizeof digits, bits_at(value, bytes, false), 16).ptr;
    out.put({}, std::string_view(digits, static_cast<std::size_t>(end - digits)));
  }

  section_head head_;
  char items_[max_argument_bytes];
};

/// Gives the thread's open launch the arguments that its macro couldn't see, if it is of this kernel.
inline bool add_arguments(open_launch& opened, const known_kernel& kernel, const section_head& arguments) {
  const auto takes = [&](const record_head& head) {
    return head.kind == launch_kind::kernel && head.kernel != nullptr && head.kernel->name == kernel.name &&
           head.payload_bytes + arguments.bytes <= max_record_bytes;
  };

  if (opened.in_capture != nullptr && takes(opened.in_capture->head)) {
    // A node looks for its arguments in the first section.
    const std::size_t before = opened.in_capture->head.payload_bytes;
    void* block = std::realloc(opened.in_capture, sizeof(captured_launch) + before + arguments.bytes);
    if (block == nullptr) return false;
    opened.in_capture = static_cast<captured_launch*>(block);
    char* payload = static_cast<char*>(block) + sizeof(captured_launch);
    std::memmove(payload + arguments.bytes, payload, before);
    std::memcpy(payload, &arguments, arguments.bytes);
    opened.in_capture->head.payload_bytes += arguments.bytes;
    return true;
  }
  if (opened.in_slot == nullptr) return false;
  slot& s = *opened.in_slot;
  const slot_reader held(s);
  if (!takes(s.head)) return false;
  opened.in_lane->write_payload(s, s.head.payload_bytes, reinterpret_cast<const char*>(&arguments),
                                arguments.bytes);
  s.head.payload_bytes += arguments.bytes;
  return true;
}

CUCTX_DETAIL_END
