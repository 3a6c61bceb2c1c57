"""Each way that the core can compute a checksum, against TensorBoard's. Other processors are emulated."""

import platform
import shutil
import subprocess

import pytest
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c

from tests.support import ROOT
from tests.support.tiers import need

HEADER_DIRECTORY = ROOT / "tbwatch" / "events" / "decode"
PROGRAM = r"""
#include <stdio.h>
#include "crc32c.h"
int main(void) {
    uint8_t data[100];
    for (int i = 0; i < 100; i++) data[i] = (uint8_t)(i * 37 + 11);
    crc32c_init();
    puts(crc32c == crc32c_portable ? "portable" : "hardware");
    for (int n = 0; n < 99; n++) printf("%u\n", crc32c_masked(data + 1, n));
}
"""
COMPILERS = {"x86_64": "x86_64-linux-gnu-gcc", "aarch64": "aarch64-linux-gnu-gcc"}


@pytest.mark.parametrize(
    ("machine", "cpu", "way"),
    [
        ("x86_64", "Nehalem", "hardware"),
        ("x86_64", "core2duo", "portable"),
        ("aarch64", "cortex-a53", "hardware"),
    ],
)
@pytest.mark.slow
def test_the_instruction_is_chosen_at_run_time(tmp_path, machine, cpu, way):
    if platform.machine() != "x86_64":
        pytest.skip("cross-compiles from x86-64")
    compiler = need(shutil.which(COMPILERS[machine]), COMPILERS[machine])
    emulator = need(shutil.which(f"qemu-{machine}"), "qemu-user")
    (tmp_path / "main.c").write_text(PROGRAM)
    subprocess.run(
        [compiler, "-O3", "-static", "-Wall", "-Werror", "-I", HEADER_DIRECTORY, "main.c"],
        cwd=tmp_path,
        check=True,
    )
    output = subprocess.check_output([emulator, "-cpu", cpu, "./a.out"], cwd=tmp_path, text=True)
    data = bytes((i * 37 + 11) % 256 for i in range(1, 100))
    assert output.split() == [way, *(str(masked_crc32c(data[:n])) for n in range(99))]
