// The drop-ins of convguard::compiled. As an object of their own, they are linked only into programs that
// call them.
#include <convguard/detail/api/drop_ins.hpp>
