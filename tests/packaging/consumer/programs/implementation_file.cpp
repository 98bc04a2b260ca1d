// Not needed with convguard::compiled, and must not clash with it.
#include <convguard/compat/implementation.hpp>
