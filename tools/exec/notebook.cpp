// What convguard's IPython extension calls in a guarded kernel, where each cell is a run of its own.
#include "explain.hpp"
#include "record.hpp"
#include "report_sink.hpp"

#pragma GCC visibility push(default)
extern "C" {

/// Running a cell again erases its output, so whatever was told may be told again.
void guarded_kernel_begin_cell() noexcept {
  convguard::preload::forget_told();
  convguard::preload::forget_explained();
}

/// `error` is empty unless the cell failed in a way that may concern the GPU.
void guarded_kernel_end_cell(const char* error) noexcept {
  convguard::preload::consult_doctor(*error != '\0' ? 1 : 0, error);
}
}
#pragma GCC visibility pop
