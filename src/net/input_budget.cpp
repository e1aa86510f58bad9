#include "net/input_budget.hpp"

#include <algorithm>
#include <cassert>

namespace bloomsrv::net {
namespace {

constexpr std::size_t max_medium_request_bytes = 1 << 20;

}  // namespace

bool InputBudget::fits_in_headroom(std::size_t bytes) const {
  return bytes <= max_medium_request_bytes &&
         used_bytes_ + bytes <= limit_bytes_ + limit_bytes_ / 2;
}

bool InputBudget::try_reserve(Reservation& reservation, std::size_t bytes, bool may_overcommit) {
  bytes = std::max(bytes, reservation.bytes_);
  const std::size_t used_bytes = used_bytes_ - reservation.bytes_ + bytes;
  if (used_bytes > limit_bytes_ && !fits_in_headroom(bytes)) {
    if (!may_overcommit || (overcommitted_ != nullptr && overcommitted_ != &reservation))
      return false;
    overcommitted_ = &reservation;
  }
  used_bytes_ = used_bytes;
  reservation.bytes_ = bytes;
  return true;
}

bool InputBudget::Reservation::try_grow(std::size_t bytes) {
  const MutexLock lock(budget_.mutex_);
  return budget_.waiters_.empty() && budget_.try_reserve(*this, bytes, false);
}

bool InputBudget::Reservation::grow_or_wait(std::size_t bytes, std::function<void()> on_granted) {
  const MutexLock lock(budget_.mutex_);
  const bool may_skip_queue =
      budget_.waiters_.empty() || budget_.overcommitted_ == this || budget_.fits_in_headroom(bytes);
  if (may_skip_queue && budget_.try_reserve(*this, bytes, true)) return true;
  budget_.waiters_.push_back({this, bytes, std::move(on_granted)});
  return false;
}

void InputBudget::Reservation::release() {
  const MutexLock lock(budget_.mutex_);
  std::deque<Waiter>& waiters = budget_.waiters_;
  assert(bytes_ <= budget_.used_bytes_);
  budget_.used_bytes_ -= bytes_;
  bytes_ = 0;
  if (budget_.overcommitted_ == this) budget_.overcommitted_ = nullptr;
  while (!waiters.empty() &&
         budget_.try_reserve(*waiters.front().reservation, waiters.front().bytes, true)) {
    waiters.front().on_granted();
    waiters.pop_front();
  }
}

}  // namespace bloomsrv::net
