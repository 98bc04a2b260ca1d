// Room for cuDNN to start in, although the program's cache may take the whole card first.
//
// In a process that has loaded cuDNN, some memory is set aside before the program first measures or allocates
// the device's. It is given back when cuDNN starts on that device. If the program needs it before then, cuDNN
// is started at once, and the program gets that handle later and the rest of the memory now.
#pragma once

#include <cudnn.h>

#include <cstddef>

namespace convguard::preload {

/// Both concern the thread's current device, and are true if they changed how much of its memory is free.
bool set_memory_aside() noexcept;
bool yield_memory() noexcept;

/// Yields only if `bytes` would fit with what is set aside, and not without.
void yield_memory_for(std::size_t bytes) noexcept;

/// When the program starts cuDNN on the current device. It returns a handle if one was made ahead.
cudnnHandle_t end_reserve() noexcept;

/// When the program has made a handle itself.
void note_start() noexcept;

/// When cuDNN has failed to start: gives back what cudaMallocAsync has cached on the current device.
void trim_default_pool() noexcept;

}  // namespace convguard::preload
