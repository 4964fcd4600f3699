"""Thresholds that affect only speed and memory use, never results.

Sizes that kernels need at compile time (SIMD widths, stack arrays) are defined in those kernels.
"""

# --- Thread pool ---

# Upper bound on the threads of one call, whatever `n_jobs` requests.
MAX_THREADS_PER_POOL = 256
# An idle thread busy-waits this long, since the next job of a tree usually follows at once.
THREAD_SPIN_NANOSECONDS = 30_000
# It then yields its core until this much time has passed, and after that blocks on a lock.
THREAD_YIELD_NANOSECONDS = 300_000
# Interval between checks for Ctrl-C: each check acquires the GIL, and 50 ms is not noticeable.
SIGNAL_CHECK_INTERVAL_NANOSECONDS = 50_000_000

# --- Loss evaluation and resampling ---

# Row blocks (of up to 512 rows) per parallel task, to amortize the cost of claiming a task.
LOSS_BLOCKS_PER_TASK = 8
# Ranking queries per parallel task; a typical query is too small to be a task by itself.
RANKING_QUERIES_PER_TASK = 16
# A smaller bootstrap sample finishes sooner than another thread could acquire the GIL.
MIN_BOOTSTRAP_DRAWS_TO_RELEASE_GIL = 5000

# --- Binning ---

# Matrix elements that justify one more binning thread, and the target size of a column group.
BINNING_ELEMENTS_PER_THREAD = 100_000
# Shorter columns cost mostly Python calls, which contend for the GIL, so they use one thread.
MIN_PARALLEL_BINNING_ROWS = 8000
# A table with at least this many columns is binned in parallel even if it has fewer rows.
MIN_PARALLEL_BINNING_COLUMNS = 200
# Binning one entry of a sparse matrix costs as much as binning this many dense elements.
BINNING_ELEMENTS_PER_SPARSE_ENTRY = 4
# Entries of sparse columns in one binning task, which amortize the task's Python overhead.
SPARSE_BINNING_ENTRIES_PER_TASK = 100_000
# Columns of a row-major table that are binned together: one cache line of float32 values.
MIN_ROW_MAJOR_GROUP_COLUMNS = 16
# Up to this many rows, even a row-major table stays in cache from one column to the next.
MAX_COLUMNWISE_BINNING_ROWS = 16_384
# After this many values per bucket, new values rarely extend a bucket's range, so a branch is used.
STABLE_RANGE_VALUES_PER_BUCKET = 8
# Selecting fewer rows of a binned matrix is faster than starting threads.
MIN_PARALLEL_TAKE_ROWS = 100_000

# --- Streaming and data frames ---

# The approximate memory of a value histogram; it limits the number of columns in a streaming pass.
VALUE_HISTOGRAM_BYTES = 250_000
# A streaming pass covers at least this many columns, which bounds the number of passes.
MIN_VALUE_HISTOGRAMS_PER_PASS = 1024
# Value histograms in one allreduce message, which bounds its size.
VALUE_HISTOGRAMS_PER_MESSAGE = 64
# Adjacent pandas columns of one dtype that are converted in a single call.
PANDAS_BLOCK_COLUMNS = 64
# Above this many rows, copying such a block costs more than a pandas call per column.
PANDAS_BLOCK_MAX_ROWS = 16_384
# Elements in one batch that is read from a CSV or Parquet file: 32 MB of float64.
FILE_BATCH_ELEMENTS = 2**22
# The minimum rows in such a batch, which amortize the cost per column.
FILE_BATCH_MIN_ROWS = 2**10
# The maximum rows in such a batch.
FILE_BATCH_MAX_ROWS = 2**18

# --- Gradient boosting: threads ---

# Matrix elements per round (rows * columns * outputs) that pay for one more thread.
BOOSTING_ELEMENTS_PER_THREAD = 15_000
# The cost of a tree that does not depend on the rows (split search), as a number of rows.
BOOSTING_TREE_OVERHEAD_ROWS = 500
# One tree learner per thread takes 12 bytes per row each, so rows * threads is limited.
PARALLEL_TREES_MAX_TOTAL_ROWS = 2_000_000
# Each of those learners must be able to cache this many histograms.
PARALLEL_TREES_MIN_CACHED_HISTOGRAMS = 8
# The last trees of a round leave threads idle; below this utilization, threads share each tree.
PARALLEL_TREES_MIN_BUSY_FRACTION = 0.75
# Unbundling costs each node one step per code, so the mean leaf needs this many rows per code.
BUNDLE_MIN_LEAF_ROWS_PER_CODE = 2

# --- Decision trees, forests and AdaBoost ---

# Binned matrix elements per thread of one tree; with fewer, dispatch costs more than it saves.
SINGLE_TREE_ELEMENTS_PER_THREAD = 100_000
# Rows, summed over all trees, that amortize the start-up and the buffers of one forest thread.
FOREST_ROWS_PER_THREAD = 15_000
# Matrix elements times tree depth per thread; with fewer, a round is faster on fewer threads.
ADABOOST_ELEMENTS_PER_THREAD = 60_000
# The split search on a feature's histogram costs about as much as accumulating this many rows.
ADABOOST_SPLIT_SEARCH_COST_ROWS = 500
# The cost estimate of a weak learner counts at most this depth; deeper nodes are small.
ADABOOST_MAX_COST_DEPTH = 8

# --- Tree storage ---

# Minimum growth factor of a full TreeCollector buffer, which makes appending amortized O(1).
TREE_COLLECTOR_MIN_GROWTH_FACTOR = 2
# Capacity relative to the extrapolated size of all trees, so that a forest rarely reallocates.
TREE_COLLECTOR_CAPACITY_FACTOR = 1.5

# --- External estimators ---

# Approximate start-up time of joblib's worker processes; shorter work runs in this process.
JOBLIB_STARTUP_SECONDS = 2.0

# --- Tree growth: batches and histograms ---

# Leaves that are expanded together; larger batches synchronize less but waste more speculation.
DEFAULT_BATCH_NODES = 8
# A leaf that ranks within the first quarter of the remaining splits is almost always applied.
REMAINING_SPLITS_PER_SPECULATION = 4
# A chunk of a node's rows needs this many rows to outweigh the merging of its histogram.
MIN_HISTOGRAM_CHUNK_ROWS = 1000
# With this many histogram tasks per thread, an uneven remainder costs little.
BALANCED_HISTOGRAM_TASKS_PER_THREAD = 6
# Limits the temporary histograms of row chunks when histograms are small.
MAX_PARTIAL_HISTOGRAMS = 4096
# Limits the linear scan of an eviction when histograms are small.
MAX_POOLED_HISTOGRAMS = 65_536
# The unrolled kernel over all columns of a block is about this many times faster per column than
# the kernel that skips unselected columns.
MAX_COLUMNS_PER_SELECTED_COLUMN = 3

# --- Tree growth: row partition ---

# The row indices and scores of a shard of this size fit in the L2 cache.
TARGET_SHARD_ROWS = 32_768
# Limits the memory of the (node, shard) spans: a tree with many leaves gets fewer shards.
MAX_PARTITION_SPANS = 2_000_000
# Partitioning fewer rows takes less time than waking the threads.
MIN_PARALLEL_PARTITION_ROWS = 1000
# If a node's rows are further apart on average, an index list is faster than a bitset.
MAX_BITSET_SPACING_ROWS = 8
# Rows this far apart share few cache lines of a column, so the row-major bins are faster to read.
MIN_ROW_MAJOR_SPACING_ROWS = 24

# --- Tree growth: feature blocks ---

# Each attempt to add a feature to a bundle scans the rows, so only the newest bundles are tried.
MAX_CANDIDATE_BUNDLES = 6
# Sample size for estimating the most frequent code of a column; an error only costs speed.
FREQUENT_CODE_SAMPLE_ROWS = 128
# The packed accumulators of a block of uint16 codes (128 KB) stay in the L2 cache.
MAX_UINT16_BLOCK_ACCUMULATORS = 16_384
# The same for a sparse block (256 KB). It must be below 65,536, because the indices are uint16.
MAX_SPARSE_BLOCK_ACCUMULATORS = 32_768
# The sparse format is faster only for a column in which few rows have a non-default code.
MAX_SPARSE_COLUMN_FRACTION = 0.12
# A sparse block has a fixed cost per row, which it must save on at least this many columns.
MIN_SPARSE_BLOCK_COLUMNS = 16
# Below this row count, threads divide a node more efficiently by features than by rows.
MAX_FEATURE_PARALLEL_ROWS = 100_000
# Smaller blocks would spend too much of their time on loading the gradients.
MIN_BLOCK_COLUMNS_PER_THREAD = 12
# A sparse feature needs this many entries per bin for a histogram to be faster than gain bounds.
MIN_HISTOGRAM_ENTRIES_PER_BIN = 8
# The fixed cost of scanning a feature's histogram, as an equivalent number of bins.
HISTOGRAM_OVERHEAD_BINS = 32
# Every block of the sparse index scans all rows, so an additional one needs this many entries.
MIN_SPARSE_INDEX_BLOCK_ENTRIES = 10_000
# The same requirement, relative to the row count.
MIN_SPARSE_INDEX_ENTRIES_PER_ROW = 2

# --- Command line ---

# Limits the memory of one output batch of `boostcore predict`, which SHAP values can widen.
CLI_PREDICT_BATCH_VALUES = 2**22
# Smaller batches would be dominated by per-call overhead.
CLI_MIN_PREDICT_BATCH_ROWS = 256

# --- Gradient trees ---

# Below this many rows per bin, rebuilding an unpacked histogram is faster than reading it back.
CACHED_HISTOGRAM_MIN_ROWS_PER_BIN = 6
# Feature screening: enough root searches in one task to amortize its dispatch.
SCREENING_FEATURES_PER_TASK = 32
# With more bins, the gain bound of a categorical feature is too loose to skip any search.
GAIN_BOUND_MAX_CATEGORICAL_BINS = 64

# --- Impurity trees ---

# Shallower trees have nodes too large to benefit from a row-major copy of the bins.
IMPURITY_ROW_MAJOR_MIN_DEPTH = 9
# A node with under 1 / this of the rows would use about one bin per cache line of a column.
IMPURITY_COLUMN_MAJOR_MAX_ROW_RATIO = 16
# Unbundling costs each node one step per bundle code, so an average node needs this many rows each.
IMPURITY_MIN_NODE_ROWS_PER_BUNDLE_CODE = 2
# Indexed rows cost more than consecutive ones, so above this a stump rebuilds its histogram.
STUMP_MAX_CHANGED_ROWS_PERCENT = 70
# A binary search for one row in a sparse column costs about as much as scanning this many entries.
SPARSE_GATHER_ENTRIES_PER_LOOKUP = 12
# Rows that the subtree builder processes between checks for Ctrl-C: a few milliseconds.
SUBTREE_INTERRUPT_CHECK_ROWS = 100_000

# --- Prediction ---

# Estimated work that justifies one more prediction thread; far above the cost of starting it.
PREDICTION_NS_PER_THREAD = 250_000
# Estimated fixed cost of evaluating one SIMD-compiled tree on one row.
COMPILED_TREE_NS_PER_ROW = 0.5
# A compiled tree evaluates all of its nodes for every row, at about this rate.
COMPILED_TREE_NODES_PER_NS = 200
# Estimated cost of routing one row through a tree that is too large to compile.
LARGE_TREE_NS_PER_ROW = 25
# The additional time for the terms of a tree's linear leaves.
LINEAR_TREE_NS_PER_ROW = 3
# Estimated cost of reading one feature value and finding its bin at prediction time.
PREDICTION_BINNING_NS_PER_VALUE = 1.5
# Temporary values per prediction batch (32 MB of float64); bounds the memory beyond the output.
PREDICTION_BATCH_ELEMENTS = 2**22
# Smaller batches would be dominated by their Python overhead.
MIN_PREDICTION_BATCH_ROWS = 2**8
# Larger batches are no faster, and only use more memory.
MAX_PREDICTION_BATCH_ROWS = 2**17
# Work per batch while a progress bar is shown, so that it advances about once per second.
PREDICTION_PROGRESS_BATCH_NS = 2e9
# Estimated cost of initializing, scaling and copying one raw score in the small-batch path.
SMALL_BATCH_NS_PER_SCORE = 4
# The small-batch path accepts at least this many rows, however large the model is.
MIN_SMALL_BATCH_CAPACITY_ROWS = 4
# Above this many rows, SIMD evaluation is always faster than traversing the trees row by row.
MAX_SINGLE_ROW_TRAVERSAL_ROWS = 40
# Nodes that one row visits in a typical tree, whereas SIMD evaluation visits all of them.
TYPICAL_TREE_PATH_NODES = 12
# Models with more nodes get no single-row node table, which takes up to 16 bytes per node.
MAX_SINGLE_ROW_TABLE_NODES = 4_000_000
