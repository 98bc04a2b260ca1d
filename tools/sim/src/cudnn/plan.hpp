// Reading from the real cuDNN what an engine is and what a plan computes.
#pragma once

#include <cstdint>
#include <vector>

#include "cudnn/convolution.hpp"

namespace sim {

/// A descriptor of the real library that the program never sees.
class own_descriptor {
 public:
  explicit own_descriptor(cudnnBackendDescriptorType_t type) {
    pass_on(SIM_REAL(cudnnBackendCreateDescriptor)(type, &raw_));
  }
  ~own_descriptor() { SIM_REAL(cudnnBackendDestroyDescriptor)(raw_); }
  own_descriptor(const own_descriptor&) = delete;
  own_descriptor& operator=(const own_descriptor&) = delete;

  [[nodiscard]] cudnnBackendDescriptor_t get() const { return raw_; }

 private:
  cudnnBackendDescriptor_t raw_ = nullptr;
};

/// Returns how many elements the attribute has.
std::int64_t read_attribute(cudnnBackendDescriptor_t from, cudnnBackendAttributeName_t name,
                            cudnnBackendAttributeType_t type, std::int64_t capacity, void* elements);

/// `problem` with the engine, method and tensor-core note of an engine configuration.
convolution with_engine(convolution problem, cudnnBackendDescriptor_t config);

struct plan_program {
  convolution problem;
  std::vector<pointwise> epilogue;
  std::vector<std::int64_t> uids;  ///< Of x, w and y, then of each operand of the epilogue.
  int compute_capability = 0;
};

/// Fails with NOT_SUPPORTED unless the plan is one convolution and then a chain of pointwise steps.
plan_program read_plan(cudnnBackendDescriptor_t plan);

}  // namespace sim
