// The exceptions.
#pragma once
#include "detail/base/enter.hpp"

#include <atomic>
#include <stdexcept>
#include <utility>

#include "report.hpp"

CUCTX_BEGIN

namespace detail {

/// A report may hold thousands of launches, so the exception and the process share one. Unlike a shared_ptr,
/// it points to no code, and so outlives the library that made it.
class shared_report {
 public:
  shared_report() = default;
  shared_report(report&& facts) : shared_(new block{{1}, std::move(facts)}) {}
  shared_report(const report& facts) : shared_(new block{{1}, facts}) {}
  shared_report(const shared_report& other) noexcept : shared_(other.shared_) {
    if (shared_ != nullptr) ++shared_->holders;
  }
  shared_report& operator=(shared_report other) noexcept {
    std::swap(shared_, other.shared_);
    return *this;
  }
  CUCTX_DETAIL_RARE ~shared_report() {
    if (shared_ != nullptr && --shared_->holders == 0) delete shared_;
  }

  static shared_report blank() { return shared_report(new block{{1}, {}}); }
  explicit operator bool() const noexcept { return shared_ != nullptr; }
  report& operator*() const noexcept { return shared_->facts; }
  report* operator->() const noexcept { return &shared_->facts; }

 private:
  struct block {
    std::atomic<int> holders;
    report facts;
  };
  explicit shared_report(block* made) : shared_(made) {}

  block* shared_ = nullptr;
};

}  // namespace detail

/// `what()` is the whole report as text.
class error : public std::runtime_error {
 public:
  error(const std::string& text, const detail::shared_report& facts)
      : std::runtime_error(text), report_(facts) {}

  /// The status in its own library's numbering; `report().status.library` names the library.
  int code() const noexcept { return report_->status.code; }
  /// True when CUDA can't be used again in this process.
  bool sticky() const noexcept { return report_->sticky; }
  const cuctx::report& report() const noexcept { return *report_; }
  std::string json() const { return report_->json(); }

 private:
  detail::shared_report report_;
};

/// A sticky error.
class fatal_error : public error {
 public:
  using error::error;
};

/// A failed allocation. Freeing memory and trying again may work.
class out_of_memory : public error {
 public:
  using error::error;
};

CUCTX_END

#include "detail/entry/definitions.hpp"
