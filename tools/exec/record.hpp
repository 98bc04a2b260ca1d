// Writes down what the program asks of the loader and of cuDNN, for the doctor to diagnose.
//
// When the doctor has started the program, the record goes to its file. Under convguard-exec it is kept in
// memory, and the doctor is started only if the program seems to have failed for a reason that it would know.
#pragma once

#include <cudnn.h>

#include <string_view>

namespace convguard::preload {

/// As the library is loaded. True if the program is only to be watched, for the doctor.
bool start_recording() noexcept;

/// Before the code at `caller` opens a library, and with what dlerror then gives it.
void record_opening(const char* name, int mode, const void* caller) noexcept;
void record_loader_error(const char* words) noexcept;
void record_closing(void* library) noexcept;

/// For a call that passed unguarded: cudnnCreate, or one that launches a convolution.
void record_call(const char* call, cudnnStatus_t status) noexcept;

/// At the end of the process or of a notebook's cell. `error` is the cell's exception, if it had one.
void consult_doctor(int status, std::string_view error = {}) noexcept;

}  // namespace convguard::preload
