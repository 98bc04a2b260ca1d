// cuDNN's graph API, guarded. Each function has the parameters of cuDNN's, and calls that.
#pragma once

#include <cudnn.h>

namespace convguard::preload {

cudnnStatus_t set_attribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                            cudnnBackendAttributeType_t type, std::int64_t count, const void* values);
cudnnStatus_t get_attribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                            cudnnBackendAttributeType_t type, std::int64_t room, std::int64_t* count,
                            void* values);
cudnnStatus_t finalize(cudnnBackendDescriptor_t descriptor);
cudnnStatus_t destroy_descriptor(cudnnBackendDescriptor_t descriptor);
cudnnStatus_t execute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack);

}  // namespace convguard::preload
