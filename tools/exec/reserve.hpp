// Room for cuDNN to start in, although the program's cache may take the whole card first.
//
// In a process that has loaded cuDNN, some memory is set aside before the program first measures or allocates
// the device's. It is given back when cuDNN starts there. If the card fills up before then, cuDNN is started
// at once, and the program gets that handle later and the rest of the memory now. All of this concerns the
// thread's current CUDA context.
#pragma once

#include <cudnn.h>

#include <cstddef>

namespace convguard::preload {

/// True if it has changed how much is free.
bool set_memory_aside() noexcept;

/// After an allocation. Libraries such as cuBLAS allocate where we cannot see it, and must find room.
void yield_memory_if_short() noexcept;

/// After an allocation has failed. True if it is worth another try. A cache that merely takes what it can get
/// goes on to a smaller size, so the handle too is given up for a program that asks for the same again.
bool yield_memory_for(std::size_t bytes) noexcept;

/// When the program starts cuDNN. It returns a handle if one was made ahead.
cudnnHandle_t end_reserve() noexcept;

}  // namespace convguard::preload
