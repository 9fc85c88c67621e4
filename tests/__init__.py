import os

import torch

if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"  # for the processes that tests start
# Libraries read these when they are first imported.
os.environ["TRITON_INTERPRET"] = str(int(not torch.cuda.is_available()))
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # keeps a cluster on loopback, on Linux too
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112  # or other tests would starve its workers
