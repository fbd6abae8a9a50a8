import sys

import pytest

if sys.platform != "linux":
    pytest.skip("needs Linux", allow_module_level=True)

from sysprof.backends.linux.recorder.block_devices import Piece, through


def test_a_range_is_cut_at_the_pieces_copied_to_each_mirror_and_dropped_where_nothing_maps_it():
    pieces = [Piece(0, 100, [(1, 5000)]), Piece(100, 200, [(1, 0), (2, 700)]), Piece(300, 400, [(3, 0)])]
    assert list(through(pieces, 90, 310)) == [(1, 5090, 5100), (1, 0, 100), (2, 700, 800), (3, 0, 10)]
    assert list(through(pieces, 200, 300)) == []
