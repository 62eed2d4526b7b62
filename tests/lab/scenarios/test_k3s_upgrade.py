"""An agent moves to k3s's next build."""

import pytest

from lab import cluster, files, guest, k3s, nodeready, releases
from lab.disks import HOSTNAME
from lab.k3s_stand_in import StandIn

pytestmark = [pytest.mark.extended, pytest.mark.skipif(k3s.IS_REAL, reason="it needs two releases")]


def test_agent_is_upgraded_and_a_pod_runs() -> None:
    k3s.fresh_guest()
    later, release = k3s.later_release()
    with files.serving({**k3s.release(), **release}), StandIn().running() as server:
        assert nodeready.run("join", *k3s.flags(server.token())).code == 0
        guest.write("/root/drain.conf", cluster.drainers_kubeconfig(), mode="600")
        words = ["--yes", "--to", later, "--kubeconfig", "/root/drain.conf"]
        words += ["--download-mirror", releases.URL]

        done = nodeready.run("upgrade", *words)

        assert (done.code, cluster.is_cordoned(HOSTNAME), cluster.slots()) == (0, False, [])
        assert server.get("node", HOSTNAME)["status"]["nodeInfo"]["kubeletVersion"] == f"v{later}"
        server.create_pod("app")
        server.wait_until_running("app")
        assert nodeready.run("upgrade", *words).changed is False
