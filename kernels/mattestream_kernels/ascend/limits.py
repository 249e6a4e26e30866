"""Every bound of the back end. Each holds for one chip."""

MIB = 1 << 20

# Batches in flight: one can upload while a second computes and a third downloads.
SLOTS = 3
# Pinned memory for each slot, and as much again on the card. Eight 1080p RGB frames fit, with backgrounds and results.
SLOT_BYTES = 192 * MIB
# A job is cut into pieces with at most this much output. Inputs are at most four times that, so a piece fits a slot.
PIECE_BYTES = 12 * MIB

# Constant backgrounds that stay on the card.
BACKGROUND_BYTES = 1024 * MIB
BACKGROUND_COUNT = 1024
# A larger one would evict too many others, so it is uploaded with each frame.
LARGEST_BACKGROUND_BYTES = 128 * MIB

# Model rounds in flight. One slot is left for blends.
MODEL_SLOTS = SLOTS - 1
# Device memory for recurrent state, mattes and foregrounds. It is allocated on demand.
POOL_BYTES = 12 * 1024 * MIB

# A chip that takes longer over one round counts as faulted.
TIMEOUT_MILLISECONDS = 30_000
