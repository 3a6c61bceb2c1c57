import shutil
from contextlib import ExitStack

import pytest

from tests.support.kubelet import Node
from tests.support.kubernetes import KubernetesCluster
from tests.support.tiers import need


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    for program in ("helm", "kubectl", "kube-apiserver", "etcd", "openssl"):
        need(shutil.which(program), f"{program}; run `make services`")
    with ExitStack() as running:
        cluster = KubernetesCluster(tmp_path_factory.mktemp("cluster"))
        cluster.start(running)
        yield cluster


@pytest.fixture
def node(tmp_path):
    with Node(tmp_path) as node:
        yield node
