"""The Dask engine: on a local cluster, a running one, or the jobs of a batch system."""

from .engine import DaskEngine
from .jobs import BatchJobs

__all__ = ["BatchJobs", "DaskEngine"]
