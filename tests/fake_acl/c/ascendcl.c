#include "aclnn.h"

int aclFinalizeReference(uint64_t *refCount) { return FORWARD(WORD(refCount)); }
