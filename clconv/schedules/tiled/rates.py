"""The constants of the tiled schedule's cost model. They are estimates: no GPU has been timed.

Instructions are one item's, and a float32 multiply-add is one. A wait is a load of global memory
that must arrive before the next can start.
"""

# Any launch.

#: What a launch takes besides its kernel.
LAUNCH_SECONDS = 4e-6
#: From a load of global memory to its use.
LATENCY_SECONDS = 4e-7
#: The share of a device's peak rate of instructions that a kernel can hope for.
ISSUE_SHARE = 0.85
#: The same for the rate of its memory.
BANDWIDTH_SHARE = 0.8
#: How much faster than memory the caches deliver.
CACHE_SPEEDUP = 3.0
#: Where a compute unit holds one group, nothing runs while that group meets at a barrier.
LONE_GROUP_SLOWDOWN = 1.15

# The product.

#: Finding the places of a tile's rows and columns.
PRODUCT_SETUP_INSTRUCTIONS = 500.0
#: The waits outside the main loop.
PRODUCT_SETUP_WAITS = 3.0
#: For each step of the main loop: its counter, its barrier and its branch.
PRODUCT_STEP_INSTRUCTIONS = 12.0
#: For each result: the epilogue and the store.
PRODUCT_STORE_INSTRUCTIONS = 6.0
#: For each word that the atom reads from local memory, in vectors.
LOCAL_READ_INSTRUCTIONS = 0.25
#: The instructions in whose time local memory delivers a word: it feeds fewer lanes than there
#: are multipliers.
LOCAL_WORD_INSTRUCTIONS = 2.5

# The product's loaders, in each step.

#: For each vector: its place.
LOADER_VECTOR_INSTRUCTIONS = 1.0
#: For each load of global memory.
LOADER_LOAD_INSTRUCTIONS = 3.0
#: For each store to local memory.
LOADER_STASH_INSTRUCTIONS = 1.0
#: For each vector whose bounds are checked.
LOADER_CHECK_INSTRUCTIONS = 4.0
#: For each vector that a padding mode may repeat.
LOADER_REPEAT_INSTRUCTIONS = 8.0
#: For each digit of the counter of terms.
LOADER_DIGIT_INSTRUCTIONS = 5.0

# Tensor cores.

#: The instructions in whose time local memory takes or delivers a word that no other lane shares.
TENSOR_WORD_INSTRUCTIONS = 4.0
#: For each word of a factor that is rounded to TF32.
TF32_WORD_INSTRUCTIONS = 2.0
#: For each chunk that is copied in a step: its address, and the copy.
COPIER_CHUNK_INSTRUCTIONS = 2.0
#: For each whose bounds are checked.
COPIER_CHECK_INSTRUCTIONS = 3.0
#: For each element of an operand that is repacked: its load, and its place in a chunk.
REPACK_ELEMENT_INSTRUCTIONS = 4.0

# The sum of parts.

#: Finding and finishing a result.
SUM_SETUP_INSTRUCTIONS = 200.0
#: The waits outside the loop.
SUM_SETUP_WAITS = 2.0
#: For each part that an item adds.
SUM_PART_INSTRUCTIONS = 4.0
#: For each part that an item adds; several are on their way at once.
SUM_PART_WAITS = 0.25

# Packing the filters, for each weight.

#: Finding it.
PACK_INSTRUCTIONS = 150.0
#: Its load and its store.
PACK_WAITS = 2.0
#: Its traffic, with the waste of a load that does not coalesce.
PACK_BYTES = 12.0

# Thin layers: the forward pass and the input gradient.

#: The instructions in whose time the cache delivers one line to a warp, in every thin pass.
CACHE_LINE_INSTRUCTIONS = 4.0
#: Finding an item's cells.
THIN_SETUP_INSTRUCTIONS = 250.0
#: The waits outside the loop.
THIN_SETUP_WAITS = 1.0
#: For each turn of the innermost loop.
THIN_TURN_INSTRUCTIONS = 25.0
#: For each value or weight that a turn loads.
THIN_LOAD_INSTRUCTIONS = 5.0
#: For each result: the epilogue and the store.
THIN_STORE_INSTRUCTIONS = 12.0
#: The share of a pass's traffic that one of several phases has.
THIN_PHASE_SHARE = 0.5

# Thin layers: the weight gradient.

#: Finding an item's taps and channels.
THIN_GRAD_SETUP_INSTRUCTIONS = 300.0
#: The waits outside the loop.
THIN_GRAD_SETUP_WAITS = 2.0
#: For each column of cells: finding it.
THIN_GRAD_COLUMN_INSTRUCTIONS = 150.0
#: For each multiply-add, with its share of the test for a column's end.
THIN_GRAD_PRODUCT_INSTRUCTIONS = 1.5
#: For each value that is loaded.
THIN_GRAD_LOAD_INSTRUCTIONS = 7.0
#: For each slot of a slide: its offset.
THIN_GRAD_SLOT_INSTRUCTIONS = 5.0
#: For each sum: handing it to the group.
THIN_GRAD_STORE_INSTRUCTIONS = 2.0

# Winograd's transforms and its guard.

#: Finding the places of a group's windows.
TRANSFORM_SETUP_INSTRUCTIONS = 200.0
#: The waits outside the sweeps.
TRANSFORM_SETUP_WAITS = 3.0
#: For each point: its load and its store in global memory.
TRANSFORM_POINT_INSTRUCTIONS = 12.0
#: For each point and axis: its way through local memory.
TRANSFORM_SWEEP_INSTRUCTIONS = 3.0
#: For each point and axis.
TRANSFORM_MULTIPLY_ADDS = 3.0
#: In a strided pass, for each line of points: looking up its slots.
TRANSFORM_SLOT_INSTRUCTIONS = 20.0
#: The most times that overlapping windows fetch a cell.
TRANSFORM_CELL_FETCHES = 2.0
#: The share of those fetches that the cache does not serve.
TRANSFORM_MISS_SHARE = 0.5
#: For each result that the guard judges: finding it, twice.
JUDGE_SETUP_INSTRUCTIONS = 400.0
#: For each cell of its window.
JUDGE_TAP_INSTRUCTIONS = 12.0
#: For the shortlist of tiles: the traffic of a point that is written and read again.
WINOGRAD_POINT_BYTES = 8.0
#: Where tensor cores are its best rival, Winograd must promise this many times their speed.
#: Its estimate takes no result to be doubted, and has more parts that may be wrong.
#: Tuning times both.
WINOGRAD_HANDICAP = 2.0
