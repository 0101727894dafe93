"""A Ray cluster of several nodes on this machine's loopback address."""

import os
import tempfile
from contextlib import contextmanager
from unittest.mock import patch

import psutil
from ray.cluster_utils import Cluster

from raysweep.tuning import orphans
from raysweep.tuning.ray_session import private_settings

_NOTICE_LOSSES_SOON = {
    "health_check_initial_delay_ms": 1000,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 4,
}


@contextmanager
def cluster_with_idle_head():
    """The head takes no trials. Commands started in here inherit its token."""
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder,
        private_settings(),
        patch.dict(os.environ, RAY_TMPDIR=folder),
    ):
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        cluster = Cluster(shutdown_at_exit=False)
        try:
            cluster.add_node(
                num_cpus=0, include_dashboard=False, no_monitor=True, _system_config=_NOTICE_LOSSES_SOON
            )
            yield cluster
        finally:
            for node in [*cluster.worker_nodes, cluster.head_node]:
                unplug(cluster, node)
            cluster.shutdown()


def processes_of(node):
    """The raylet first."""
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    return [raylet, *raylet.children(recursive=True)]


def unplug(cluster, node):
    """End every process of a node at once, with no word to the head."""
    orphans.kill(processes_of(node))
    cluster.remove_node(node, allow_graceful=False)
