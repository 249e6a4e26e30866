#include "aclnn.h"

PHASE_ONE(aclnnBackgroundReplaceGetWorkspaceSize, bkg, src, mask)
PHASE_TWO(aclnnBackgroundReplace)
PHASE_ONE(aclnnBlendImagesCustomGetWorkspaceSize, rgb, alpha, frame)
PHASE_TWO(aclnnBlendImagesCustom)
