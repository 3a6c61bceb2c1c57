"""Builds the container image with buildah, on a Debian base that is made here, so no registry is needed."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.tiers import need

# Python as the official image has it: with headers and no compiler. systemd is for the tests of the units.
_PACKAGES = "python3-venv,libpython3-dev,ca-certificates,systemd"
_APT_SETTINGS = r"Acquire::(Check-Valid-Until|Check-Date|https?::Proxy) .*"
_PIP_SETTINGS = ("index-url", "proxy", "trusted-host", "cert")
_BUILT = pytest.StashKey()


def output(*command, **keywords):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **keywords)
    assert done.returncode == 0, f"{command} ended with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout.strip()


def shared_image(config):
    """Built once for all test modules, since that takes minutes."""
    need(os.geteuid() == 0, "root")
    for program in ("buildah", "mmdebstrap", "nsenter", "unshare"):
        need(shutil.which(program), program)
    if _BUILT not in config.stash:
        image = Image(Path(tempfile.mkdtemp(prefix="tbwatch-image-")))
        config.add_cleanup(image.close)
        config.stash[_BUILT] = None
        image.build()
        config.stash[_BUILT] = image
    assert config.stash[_BUILT], "The image did not build. See the first error."
    return config.stash[_BUILT]


class Image:
    """After `build`, `root` has its files and `config` says how to run it. Leave the files as they are."""

    def __init__(self, directory):
        self._directory = directory
        self._store = ("--root", directory / "store", "--runroot", directory / "run")

    def build(self):
        base = self._buildah("from", "scratch")
        self._bootstrap(self._buildah("mount", base))
        self._buildah("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", base)
        self._buildah("commit", "--rm", base, "localhost/base")
        self._buildah(
            "build", "--pull-never", "--build-arg", "BASE=localhost/base", *self._pip_volumes(),
            "-f", "deploy/Containerfile", "-t", "localhost/tbwatch", ".",
        )  # fmt: skip
        described = json.loads(self._buildah("inspect", "--type", "image", "localhost/tbwatch"))
        self.config = described["OCIv1"]["config"]
        self.root = Path(self._buildah("mount", self._buildah("from", "--pull-never", "localhost/tbwatch")))

    def close(self):
        self._buildah("rm", "--all")
        # The overlay driver leaves its directory mounted on itself.
        subprocess.run(["umount", "--quiet", self._directory / "store" / "overlay"], capture_output=True)
        output("rm", "-rf", "--one-file-system", self._directory)

    def _buildah(self, *arguments):
        variables = os.environ | {"BUILDAH_ISOLATION": "chroot", "TMPDIR": str(self._directory)}
        return output("buildah", *self._store, *arguments, cwd=ROOT, env=variables)

    def _bootstrap(self, root):
        settings = [
            line for line in output("apt-config", "dump").split("\n") if re.match(_APT_SETTINGS, line)
        ]
        output(
            "mmdebstrap", "--variant=apt", f"--include={_PACKAGES}",
            "--skip=cleanup/apt/lists",  # The build would fetch them again.
            "--dpkgopt=force-unsafe-io", "--dpkgopt=path-exclude=/usr/share/doc/*",
            "--dpkgopt=path-exclude=/usr/share/locale/*",
            *(f"--aptopt={line}" for line in settings),
            "bookworm", root, *os.environ.get("DEBIAN_MIRROR", "").split(),
        )  # fmt: skip

    def _pip_volumes(self):
        """Lets the build reach the index that this machine's pip uses."""
        settings, volumes = {}, []
        listed = output(sys.executable, "-m", "pip", "config", "list").split("\n")
        for line in sorted(listed, key=lambda line: line.startswith(":env:")):
            key, _, value = line.partition("=")
            if (key := key.rpartition(".")[2]) in _PIP_SETTINGS:
                settings[key] = ast.literal_eval(value)
        if "cert" in settings:
            volumes.append(f"--volume={os.path.realpath(settings['cert'])}:/etc/pip.pem:ro")
            settings["cert"] = "/etc/pip.pem"
        config = self._directory / "pip.conf"
        config.write_text("[global]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items()))
        return [*volumes, f"--volume={config}:/etc/pip.conf:ro"]
