"""Only that the patches of `make mutants` still apply. Whether the checks catch them takes that long run."""

import pytest

from tests.long.mutants.catalog import MUTANTS
from tests.support import ROOT


@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant.name)
def test_the_patch_still_applies(mutant):
    text = mutant.applied_to(ROOT)
    if mutant.path.endswith(".py"):
        compile(text, mutant.path, "exec")
