import math

from tbwatch.analysis.case import Case, Memory
from tbwatch.analysis.incidents import Detector
from tbwatch.testing import make_batch
from tests.support.events import EPOCH


def test_a_new_start_after_rm_is_one_even_if_its_points_come_before_its_listing():
    case, memory = Case("run"), Memory(Detector(()))
    for began in EPOCH, EPOCH + 100:
        for file in case.files.values():
            file.is_gone = True
        points = [("loss", step, began + step, 1.0 if step < 4 else math.nan) for step in range(1, 5)]
        case.add(make_batch(points, file=f"events.out.tfevents.{began}.host"), memory, began + 5, None)
    assert [(each.kind, each.wall_time) for each in case.found] == [("nonfinite", EPOCH + 104)]
