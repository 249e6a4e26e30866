#include "aclnn.h"

PHASE_ONE(aclnnSWhereGetWorkspaceSize, condition, self, other)
PHASE_TWO(aclnnSWhere)
