import os
import tempfile

import pytest

from app.swarm.client.layers.activation_log import ActivationLog

ROW = 1 << 20
resource = pytest.importorskip("resource")


class Shape:
    def row_bytes(self, boundary):
        return ROW


@pytest.mark.parametrize("room", [None, 4, 10, "no folder"])
def test_a_log_outgrows_the_room_for_temporary_files(room, monkeypatch, stack, tmp_path):
    rows, log = [os.urandom(ROW) for _ in range(14)], ActivationLog(Shape(), 0)
    if room == "no folder":
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    elif room:
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room * ROW + 5, limits[1]))
    for position, row in enumerate(rows):
        log.write(position, row)
    stack.close()
    assert log.read(0, len(rows)) == b"".join(rows) and log.copy(12).agrees_with(log, 0, 12)


def test_rows_that_are_written_again_are_no_longer_confirmed():
    log = ActivationLog(Shape(), 0)
    log.write(0, bytes(3 * ROW))
    log.confirmed = 3
    assert log.copy(2).confirmed == 2
    log.write(3, bytes(ROW))
    assert log.confirmed == 3
    log.write(1, bytes(ROW))
    assert log.confirmed == 1
