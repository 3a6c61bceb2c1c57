import argparse
import pickle
import random
import sys
import tempfile
import time
from collections import Counter
from itertools import takewhile
from pathlib import Path
from subprocess import PIPE, Popen

from tbwatch.events.decode import reference as reference_decoder
from tbwatch.sinks.rows import reference as reference_speller
from tests.long.fuzz.build import ROOT, build, line_coverage, sanitized_environment
from tests.long.fuzz.calls import outcome
from tests.long.fuzz.inputs import Inputs


def main():
    parser = argparse.ArgumentParser("python -m tests.long.fuzz")
    parser.add_argument("seconds", nargs="?", type=float, default=60, help="how long, after the build")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--replay", type=Path, metavar="FILE", help="make only the call that a failure saved")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tbwatch-fuzz-") as name:
        print("Building the cores under AddressSanitizer and UBSan.", flush=True)
        build(directory := Path(name))
        if options.replay:
            return compare(directory, [pickle.loads(options.replay.read_bytes())], save_as=options.replay)
        print(f"Seed {options.seed}, for {options.seconds:g}s.", flush=True)
        inputs, deadline = Inputs(random.Random(options.seed)), time.monotonic() + options.seconds
        calls = takewhile(lambda _: time.monotonic() < deadline, inputs)
        status = compare(directory, calls, save_as=Path("build", f"fuzz-{options.seed}.pickle"))
        if not status:
            print_coverage(directory)
        return status


def compare(directory, calls, save_as):
    counts, failure = Counter(), None
    command = [sys.executable, "-m", "tests.long.fuzz.sanitized", directory]
    with Popen(command, cwd=ROOT, env=sanitized_environment(), stdin=PIPE, stdout=PIPE) as cores:
        for call in calls:
            if failure := check(cores, call, counts):
                save_as.parent.mkdir(exist_ok=True)
                save_as.write_bytes(pickle.dumps(call))
                print(f"{failure}\nTo make that call again: python -m tests.long.fuzz --replay {save_as}")
                break
    for name, count in sorted(counts.items()):
        print(f"{count:>12,} {name}")
    if failure or cores.returncode or not counts:
        print("Failed.")
        return 1
    print("No sanitizer report and no difference.")
    return 0


def check(cores, call, counts):
    """What is wrong with the cores' answer to this call, if anything."""
    function, arguments = call
    counts[f"calls of {function}"] += 1
    pickle.dump(call, cores.stdin)
    cores.stdin.flush()
    expected = outcome(reference_decoder, reference_speller, function, arguments)
    if not cores.stdout.peek(1):
        return f"The compiled {function} ended its process, with status {cores.wait()}."
    if (compiled := pickle.load(cores.stdout)) != expected:
        print(f"compiled:  {compiled!r:.2000}\nreference: {expected!r:.2000}")
        return f"The results of {function} differ."
    if function == "decode":
        counts["points decoded"] += len(expected.columns["step"][1]) // 8
        counts["invalid events"] += len(expected.invalid)
    elif function == "spell":
        counts["rows spelt"] += len(arguments[0][0])
    return None


def print_coverage(directory):
    for path, lines in sorted(line_coverage(directory).items()):
        missed = [str(number) for number, has_run in sorted(lines.items()) if not has_run]
        print(f"{path}: {len(lines) - len(missed)} of {len(lines)} lines ran", end="")
        print(f"; not {', '.join(missed)}" if missed else "")


sys.exit(main())
