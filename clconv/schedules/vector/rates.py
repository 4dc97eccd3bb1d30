"""The measured constants of the vector schedule's cost model; tools/fit_costs.py fits them.

They were fitted on an AVX2 core, and only have to rank plans: `clconv tune` measures. Cycles are
those of one core. Read each as ``rates.NAME`` when it is needed, and keep what is made from one
only in a planner or a `costs.rated_cache`.
"""

# Launches

CYCLES_PER_SECOND = 3e9
LAUNCH_SECONDS = 25e-6
#: Drawing a task and finding its box.
TASK_CYCLES = 250.0
#: Cores differ in pace, so some stand idle at the end for this share of a task.
IDLE_TASKS = 0.17

# Memory

#: The share of a core's own cache that keeps data, and a core's part of the shared cache.
OWN_CACHE_SHARE = 0.81
SHARED_CACHE_BYTES = 5242880.0
#: Reading again what has left the core's own cache, and what has left the shared one too.
SHARED_CACHE_BYTES_PER_CYCLE = 36.0
MEMORY_BYTES_PER_CYCLE = 6.1
#: Reading or writing an operand on end, and the cache lines that each new stream costs.
STREAM_BYTES_PER_CYCLE = 14.0
STREAM_START_LINES = 2.0

# Copies

COPY_BLOCK_CYCLES = 30.0
#: A copy of whole vectors: for each row, and each vector.
COPY_ROW_CYCLES = 6.0
COPY_VECTOR_CYCLES = 1.2
#: A transposing copy, for each vector.
TRANSPOSE_VECTOR_CYCLES = 3.2
#: A copy of single cells: for each row, and each cell.
SCALAR_ROW_CYCLES = 4.0
SCALAR_CELL_CYCLES = 1.8
#: Staging a row of one channel: for the row, and for each vector or lone cell that it loads.
STAGE_ROW_CYCLES = 18.0
STAGE_LOAD_CYCLES = 1.9
#: Staging a row of all channels at once, beyond its copy.
STAGE_BLOCK_CYCLES = 25.0

# The micro-kernel

#: Multiply-adds and loads of vectors, and the wait for a multiply-add's result.
PRODUCTS_PER_CYCLE = 2.0
LOADS_PER_CYCLE = 2.0
PRODUCT_LATENCY_CYCLES = 4.0
#: The loads that a vector of the image counts for, since it may straddle two cache lines.
UNALIGNED_LOADS = 1.4
STEP_SLOWDOWN = 1.04

# The direct forward pass and input gradient

#: For each chunk of channels: once, for each panel, and for each register tile.
GATHER_CHUNK_CYCLES = 120.0
GATHER_PANEL_CYCLES = 40.0
GATHER_TILE_CYCLES = 30.0
#: A store of a vector, or of one lane if the target scatters them.
GATHER_STORE_CYCLES = 2.2
#: The part of the wait for a source that shows when it is read in place, in one chunk.
GATHER_IN_PLACE_SHARE = 0.25
#: When the operand that every tile reads exceeds the first-level cache.
GATHER_SPILL_SLOWDOWN = 1.03
#: The share of the first-level cache that keeps image rows, and a step's extra cost without them.
GATHER_ROWS_CACHE_SHARE = 0.75
GATHER_ROWS_MISS_COST = 0.2
#: The share of a chunk's staged cells and partial sums whose rereading is waited for.
GATHER_REREAD_SHARE = 0.5
#: Packing filters: for each vector; or singly, for each step of a panel and each weight.
PACK_VECTOR_CYCLES = 8.0
PACK_STEP_CYCLES = 6.0
PACK_WEIGHT_CYCLES = 1.5
#: With the filters read in place: a step's wait for them, and the end of a register tile.
FEW_CELLS_SLOWDOWN = 1.3
FEW_CELLS_TILE_CYCLES = 50.0

# Depthwise passes

#: In place, for each output cell: a vector's product, and finding a tap's source cell.
DEPTHWISE_PRODUCT_CYCLES = 0.7
DEPTHWISE_TAP_CYCLES = 1.0
DEPTHWISE_BYTES_PER_CYCLE = 5.0
#: For each weight, which every worker packs for itself.
DEPTHWISE_PACK_CYCLES = 1.5
#: The sliding kernels: for each product, each turn of the innermost loop, and each block of a box.
SLIDING_PRODUCT_CYCLES = 0.52
SLIDING_TURN_CYCLES = 5.0
SLIDING_BLOCK_CYCLES = 300.0
#: Moving a vector to or from scratch, and the part of the wait for memory that shows.
SLIDING_COPY_CYCLES = 4.0
SLIDING_TRANSPOSE_CYCLES = 7.5
SLIDING_BYTES_PER_CYCLE = 18.0

# The weight gradient

#: The direct sum: for each box, each register tile of a box, and each weight that is written.
WEIGHT_BOX_CYCLES = 200.0
WEIGHT_TILE_CYCLES = 37.0
WEIGHT_STORE_CYCLES = 2.5
#: The share of the first-level cache that keeps a panel, and the slowdown of a larger panel.
WEIGHT_PANEL_CACHE_SHARE = 0.7
WEIGHT_SPILL_SLOWDOWN = 1.06
#: The share of the staged cells whose rereading, for each panel, is waited for.
WEIGHT_REREAD_SHARE = 0.64
#: Adding up the parts of a split: for each weight, and each part of each weight.
SPLIT_WEIGHT_CYCLES = 3.0
SPLIT_PART_CYCLES = 1.5

# Winograd's method

#: One pass of a transform: its start, then for each line of vectors the slowest of its
#: arithmetic, its stores and its loop.
TRANSFORM_PASS_CYCLES = 25.0
TRANSFORM_OPERATIONS_PER_CYCLE = 2.0
TRANSFORM_STORE_CYCLES = 1.2
TRANSFORM_LOOP_CYCLES = 2.0
#: Loads and address arithmetic keep a pass from its peak.
TRANSFORM_SLOWDOWN = 1.69
#: The product at one point: for each panel, and each register tile.
WINOGRAD_PANEL_CYCLES = 14.0
WINOGRAD_TILE_CYCLES = 24.0
#: The guard's note of each staged cell.
WINOGRAD_GUARD_CYCLES_PER_BYTE = 0.03
#: Reading a weight from w, and writing one to it.
WINOGRAD_READ_CYCLES = 0.7
WINOGRAD_READ_BYTES_PER_CYCLE = 7.0
#: In place of either, when the taps of a phase are picked out one by one.
WINOGRAD_PICK_CYCLES = 1.8
WINOGRAD_WRITE_CYCLES = 0.5
WINOGRAD_WRITE_BYTES_PER_CYCLE = 6.0
#: Transformed filters are fetched ahead, so only this share of the wait for them shows.
WINOGRAD_FILTER_WAIT_SHARE = 0.5
#: A run takes a short piece of each row of the images, and fetching ahead misses it. So each run
#: waits for all the images, up to this many times.
WINOGRAD_MOST_REREADS = 3.9
#: The weight gradient's points are written and then read, with nothing fetched ahead.
WINOGRAD_POINT_TRIPS = 4.3

# The matrix product

#: For each register tile and run of the depth.
GEMM_TILE_CYCLES = 30.0
#: Copying the factors to scratch.
GEMM_COPY_VECTOR_CYCLES = 2.0
GEMM_COPY_BYTES_PER_CYCLE = 10.0
#: Storing a result, when those of a row are neighbours and when they are not.
GEMM_STORE_CYCLES = 0.5
GEMM_SCATTER_CYCLES = 3.0
#: The share of the scratch whose rereading, in each run, is waited for.
GEMM_REREAD_SHARE = 0.5

# Filters

#: Staging or writing a row of a plane: for the row, and for each vector.
FILTER_ROW_CYCLES = 40.0
FILTER_COPY_CYCLES = 1.5
#: A fold of a plane: once, and for each vector of results besides its taps.
FILTER_FOLD_CYCLES = 60.0
FILTER_RESULT_CYCLES = 1.5
#: For each vector of results: a scan, and one comparison in the search for a rank.
FILTER_SCAN_CYCLES = 6.0
FILTER_COMPARISON_CYCLES = 0.9
#: The part of the wait for planes that have left the cache that arithmetic does not hide.
FILTER_WAIT_SHARE = 0.5
#: Staging and writing wait for memory with nothing else to do, so longer than other kernels do.
FILTER_MEMORY_SLOWDOWN = 2.0

# The FFT

#: For a vector of complex points: a stage of radix four, a pass's copies, and a term of a product.
FFT_STAGE_CYCLES = 4.5
FFT_PASS_CYCLES = 9.0
FFT_PRODUCT_CYCLES = 5.0
#: Reading it from the image, or writing it to the result.
FFT_IMAGE_CYCLES = 26.0
#: Finding a row of a block, in all the passes.
FFT_ROW_CYCLES = 40.0
#: A pass waits so much longer for spectra that exceed so many bytes.
FFT_WAIT_CYCLES = 25.0
FFT_CACHE_BYTES = 12582912.0
