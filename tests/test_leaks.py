"""Repeated fits and predictions leak neither memory, threads nor Python objects."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import ctypes, gc, os, sys
import numpy as np
from scipy import sparse
from datasets import discretize_target, make_mixed_features, make_sparse_features
import boostcore as bc

X, y, categorical = make_mixed_features(3000)
X_sparse, y_sparse = make_sparse_features(300, 40)
labels, X_sparse = discretize_target(y, 3), sparse.csr_array(X_sparse)
CASES = [
    (bc.GradientBoostingClassifier(n_estimators=1, categorical_features=categorical), X, labels),
    (bc.GradientBoostingRegressor(n_estimators=1, loss="huber", early_stopping=True), X, y),
    (bc.GradientBoostingRegressor(n_estimators=1), X_sparse, y_sparse),
    (bc.AdaBoostClassifier(n_estimators=2), X, labels),
    (bc.RandomForestRegressor(2, max_depth=4), X, y),
]

# glibc's struct mallinfo2. Allocated bytes are stable, whereas resident memory varies by megabytes.
class MallocInfo(ctypes.Structure):
    names = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = [(name, ctypes.c_size_t) for name in names.split()]

libc = ctypes.CDLL(None)
libc.mallinfo2.restype = MallocInfo

def measure_usage_after(n_fits):
    for index in range(n_fits):
        estimator, features, target = CASES[index % len(CASES)]
        estimator.set_params(n_jobs=2).fit(features, target).model_.shap_values(features[:3])
        estimator.predict(features[:1])
    gc.collect()
    info = libc.mallinfo2()
    allocated_bytes = info.uordblks + info.hblkhd  # heap and mmap allocations
    return allocated_bytes, len(os.listdir("/proc/self/task")), sys.getallocatedblocks()

usage_after_warmup = measure_usage_after(200)
print(*np.subtract(measure_usage_after(2000), usage_after_warmup))
"""


@pytest.mark.skipif(
    sys.platform != "linux"
    or not hasattr(ctypes.CDLL(None), "mallinfo2")
    or "san.so" in os.environ.get("LD_PRELOAD", ""),
    reason="needs /proc, and glibc's allocator",
)
def test_repeated_fits_leak_no_memory_or_threads():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=Path(__file__).parent)
    n_bytes, n_threads, n_objects = map(int, output.split())
    assert n_bytes < 200_000
    assert n_threads <= 0
    assert n_objects < 400
