import gc
import os

# Set before any library starts a thread pool: tests run side by side.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

# With torch and Numba loaded, a full collection takes half a second, so make them rare.
gc.set_threshold(*gc.get_threshold()[:2], 500)
