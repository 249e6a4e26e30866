/* The operator libraries have CANN's signatures and hand each call to the fake `acl` module, which knows the memory. */
#include <stdint.h>

typedef int32_t aclnnStatus;
typedef int aclDataType, aclFormat;
typedef struct aclTensor aclTensor;
typedef struct aclOpExecutor aclOpExecutor;
typedef void *aclrtStream;

extern uint64_t (*fake_acl_handler)(const char *function, const uint64_t *arguments);

#define WORD(value) ((uint64_t)(value))
#define FORWARD(...) fake_acl_handler(__func__, (const uint64_t[]){__VA_ARGS__})

#define PHASE_ONE(name, first, second, third)                                                                          \
    aclnnStatus name(const aclTensor *first, const aclTensor *second, const aclTensor *third,                          \
                     const aclTensor *out, uint64_t *workspaceSize, aclOpExecutor **executor)                          \
    {                                                                                                                  \
        return FORWARD(WORD(first), WORD(second), WORD(third), WORD(out), WORD(workspaceSize), WORD(executor));        \
    }

#define PHASE_TWO(name)                                                                                                \
    aclnnStatus name(void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream)             \
    {                                                                                                                  \
        return FORWARD(WORD(workspace), workspaceSize, WORD(executor), WORD(stream));                                  \
    }
