// Each of a call's own allocations on the CPU fails in turn, once and then for good. The call must finish or
// throw a memory_error that tells the truth about the output.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <new>
#include <vector>

#include <convguard/convguard.hpp>
#include <convguard_sim/control.hpp>

namespace cg = convguard;

namespace {

long allocations_left = -1;  // negative: no limit
bool for_good = false;
bool refused = false;

/// cuDNN and the simulator allocate too, and are not under test.
bool is_in_this_program(void* code) {
  Dl_info found{};
  Dl_info own{};
  return dladdr(code, &found) != 0 && dladdr(&refused, &own) != 0 && found.dli_fbase == own.dli_fbase;
}

/// False if the promise is broken.
bool run_short_of_memory(long allowed) {
  const std::vector<float> zeros(8, 0);
  const cg::device_buffer x(std::vector<float>(32, 1));
  const cg::device_buffer w(std::vector<float>(36, 1));
  const cg::device_buffer y(zeros);
  cg::options o;
  o.policy.verify = true;
  cg::context gpu(o);
  allocations_left = allowed;
  refused = false;
  const cg::outcome done = cg::try_call([&] {
    cg::forward(gpu, {x.data<float>(), {1, 2, 4, 4}}, {w.data<float>(), {2, 2, 3, 3}},
                {y.data<float>(), {1, 2, 2, 2}}, {}, cg::epilogue{}.beta(1));
  });
  allocations_left = -1;
  const std::vector<float> result = y.download<float>();
  if (done) return result[0] == 18;
  return done.report().kind == cg::error_kind::memory && (done.report().output_touched || result == zeros);
}

}  // namespace

void* operator new(std::size_t bytes) {
  const bool counts = allocations_left >= 0 && is_in_this_program(__builtin_return_address(0));
  if (counts) --allocations_left;
  if (counts && allocations_left < 0) {
    allocations_left = for_good ? 0 : -1;
    refused = true;
    throw std::bad_alloc();
  }
  return std::malloc(bytes);
}
void operator delete(void* data) noexcept { std::free(data); }
void operator delete(void* data, std::size_t /*unused*/) noexcept { std::free(data); }

int main() {
  long allowed = 0;
  for (const bool lasting : {false, true}) {
    for_good = lasting;
    for (allowed = 0, refused = true; refused; ++allowed) {
      if (run_short_of_memory(allowed)) continue;
      std::printf("wrong when allocation %ld fails\n", allowed);
      return 1;
    }
  }
  std::printf("%ld allocations failed in turn\n", allowed);
  return allowed > 10 && sim::control().live().total() == 0 ? 0 : 1;
}
