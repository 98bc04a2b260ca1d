// Whether a program's own kernel was compiled for the card.
#pragma once

namespace sim {

/// `kernel` is the CPU's function that stands for it. This is judged for its module as a whole, and is true
/// of a module that holds no GPU code.
bool has_code_for(const void* kernel, int compute_capability);

}  // namespace sim
