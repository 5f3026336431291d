// All that this plugin offers is in its manifest and in the folder `firmware`.
#include <tenon/components.hpp>

TENON_COMPONENTS();
