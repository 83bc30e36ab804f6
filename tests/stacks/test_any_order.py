import pytest

from tests.stacks.draws import check_draw


@pytest.mark.parametrize("seed", range(60))
def test_any_stack_in_any_order_keeps_the_promises(seed, tmp_path):
    check_draw(seed, str(tmp_path))
