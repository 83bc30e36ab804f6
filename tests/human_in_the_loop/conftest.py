import pytest


@pytest.fixture(params=["batched", "per_call"])
def mode(request):
    return request.param
