"""TensorBoard's Rust data server. As a program, this asks the one at an address what it has loaded."""

import json
import re
import resource
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import tensorboard_data_server

from bench.daemon import Daemon
from bench.measure import Cost, require


class RustServer(Daemon):
    def __init__(self, logdir: Path, scratch: Path, *options: str) -> None:
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # It keeps every event file open.
        place = ["--logdir", str(logdir), "--host", "127.0.0.1", "--port", "0"]
        super().__init__(
            [tensorboard_data_server.server_binary(), *place, "-v", *options], scratch / "rust.log"
        )

    def loads(self) -> int:
        return self.output().count("Finished load")

    def require_loaded(self, series: int, last_step: int) -> None:
        """It keeps only a sample of each series, so its points cannot be counted."""
        address = re.findall(r"listening on (\S+)", self.output())[0]
        found = json.loads(subprocess.check_output([sys.executable, "-m", "bench.rust", address]))
        require(found == [series, [last_step]], f"The Rust server has these series and last steps: {found}")


def load(logdir: Path, series: int, last_step: int, *, check: bool) -> Cost:
    """From its start to the end of one load. Like tbwatch, it verifies checksums."""
    with closing(RustServer(logdir, logdir.parent, "--reload", "once", "--checksum")) as server:
        server.wait_until(lambda: server.loads() > 0, "the Rust server to load", pause=0.02)
        cost = Cost(server.cpu(), server.age(), server.megabytes("VmHWM"))
        if check:
            server.require_loaded(series, last_step)
    return cost


def _last_steps(address: str) -> list[int]:
    from tensorboard.data.proto.data_provider_pb2 import ListScalarsRequest
    from tensorboard.data.proto.data_provider_pb2_grpc import TensorBoardDataProviderStub, grpc

    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(address, options) as channel:
        request = ListScalarsRequest(plugin_filter={"plugin_name": "scalars"})
        reply = TensorBoardDataProviderStub(channel).ListScalars(request)
    return [tag.metadata.max_step for run in reply.runs for tag in run.tags]


if __name__ == "__main__":
    steps = _last_steps(sys.argv[1])
    print(json.dumps([len(steps), sorted(set(steps))]))
