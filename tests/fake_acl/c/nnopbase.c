#include "aclnn.h"

aclTensor *aclCreateTensor(const int64_t *viewDims, uint64_t viewDimsNum, aclDataType dataType, const int64_t *stride,
                           int64_t offset, aclFormat format, const int64_t *storageDims, uint64_t storageDimsNum,
                           void *tensorData)
{
    return (aclTensor *)FORWARD(WORD(viewDims), viewDimsNum, dataType, WORD(stride), offset, format, WORD(storageDims),
                                storageDimsNum, WORD(tensorData));
}

aclnnStatus aclDestroyTensor(const aclTensor *tensor) { return FORWARD(WORD(tensor)); }
aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor *executor) { return FORWARD(WORD(executor)); }
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor *executor) { return FORWARD(WORD(executor)); }
