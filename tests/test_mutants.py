"""`make mutants` is slow and seldom run, so this tells at once when one of its breaks no longer applies."""

from pathlib import Path

import pytest

from tests.mutants.catalog import MUTANTS


@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant.name)
def test_the_break_still_applies(mutant):
    text = mutant.applied_to(Path(__file__).parents[1])
    if mutant.path.endswith(".py"):
        compile(text, mutant.path, "exec")
