"""A real OpenSearch node on loopback, from conda-forge's package."""

import shutil
import signal
from pathlib import Path

import httpx2

from tests.support.processes import PROJECT, program
from tests.support.servers import Daemon, free_port

_INSTALL = "micromamba create -p build/opensearch -c conda-forge opensearch"
# Start-up is most of what a test pays, so the JVM is tuned for that.
_JVM_OPTIONS = """
-Xms256m
-Xmx256m
-XX:+UseSerialGC
-XX:TieredStopAtLevel=1
-Djava.io.tmpdir=${OPENSEARCH_TMPDIR}
--add-modules=jdk.incubator.vector
-javaagent:agent/opensearch-agent.jar
"""


class OpenSearch(Daemon):
    stop_signal = signal.SIGKILL

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def prepare(self):
        """OpenSearch writes to its home, so it gets a copy, with only the modules that the tests need."""
        found = shutil.which("opensearch", path=PROJECT / "build/opensearch/bin") or program("opensearch", _INSTALL)
        home = Path(found).resolve().parents[1]
        for part in ("bin", "lib", "agent", "config", "modules/transport-netty4", "modules/lang-mustache"):
            shutil.copytree(home / part, self.folder / part)
        for part in ("plugins", "logs", "tmp"):
            (self.folder / part).mkdir()
        (self.folder / "config/jvm.options").write_text(_JVM_OPTIONS)
        if "user" in self.run_as:
            for path in self.folder.rglob("*"):
                shutil.chown(path, "nobody")
        self.http = httpx2.Client(base_url=self.url, timeout=60)
        self.run_as["env"] = {
            "PATH": "/usr/bin:/bin",
            "OPENSEARCH_JAVA_HOME": str(home.parents[1] / "lib/jvm"),
            "OPENSEARCH_TMPDIR": str(self.folder / "tmp"),
        }

    def command(self):
        settings = {
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": free_port(),
            "discovery.type": "single-node",
            "cluster.name": "testing",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        return [str(self.folder / "bin/opensearch"), *(f"-E{name}={value}" for name, value in settings.items())]

    def answers(self):
        try:
            return self.http.get("/_cluster/health?wait_for_status=green").is_success
        except httpx2.TransportError:
            return False
