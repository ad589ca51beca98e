/* What a build without NVRTC has in place of the kernels. */
#include "copy/gpu/modules.h"

const tsi_image tsi_images[] = {{0}};
