/* What the fake `acl` module cannot do quickly in Python: float16 arithmetic, and large memory full of junk. */
#include "aclnn.h"
#include <stddef.h>
#include <sys/mman.h>

uint64_t (*fake_acl_handler)(const char *function, const uint64_t *arguments);

typedef _Float16 half;

static inline float rounded(float value) { return (half)value; }

/* Every step rounds to float16, in the vendor's order. */
static inline float mix(float back, float front, float weight)
{
    return rounded(rounded(back - rounded(back * weight)) + rounded(front * weight));
}

static inline uint8_t to_byte(float value)
{
    const float rounder = 1 << 23; /* adding this drops the fraction, to nearest even */
    return value > 0 ? (value < 255 ? (value + rounder) - rounder : 255) : 0;
}

#define BLEND(name, Image, Mask, scale, convert)                                                                       \
    void name(const Image *back, const Image *front, const Mask *mask, Image *out, size_t pixels, size_t channels)     \
    {                                                                                                                  \
        for (size_t pixel = 0, at = 0; pixel < pixels; pixel++) {                                                      \
            float weight = rounded((float)mask[pixel] * rounded(scale));                                               \
            for (size_t channel = 0; channel < channels; channel++, at++)                                              \
                out[at] = convert(mix(back[at], front[at], weight));                                                   \
        }                                                                                                              \
    }

BLEND(blend_uint8_by_uint8, uint8_t, uint8_t, 1.0f / 255, to_byte)
BLEND(blend_uint8_by_float16, uint8_t, half, 1, to_byte)
BLEND(blend_float16_by_float16, half, half, 1, (half))

/* Tiles private copies of one junk file over new addresses. Only the pages that get written cost memory. */
void *map_junk(size_t tiles, int junk_file, size_t tile_bytes)
{
    char *start = mmap(NULL, tiles * tile_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (size_t tile = 0; start != MAP_FAILED && tile < tiles; tile++)
        if (mmap(start + tile * tile_bytes, tile_bytes, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, junk_file, 0) == MAP_FAILED)
            return NULL;
    return start == MAP_FAILED ? NULL : start;
}

/* Gives the pages back but keeps the addresses, so that none is ever reused. Touching one ends the process. */
void retire(void *start, size_t bytes)
{
    mmap(start, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
}
