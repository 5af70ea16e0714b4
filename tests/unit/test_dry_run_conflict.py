"""A conflict says nothing about a template."""

import pytest

from stowage.kube.admission import refusal
from stowage.kube.client import ApiError


def test_a_conflict_is_raised_again_and_a_denial_is_a_refusal():
    with pytest.raises(ApiError, match="try again"):
        refusal(ApiError(409, "the object has been modified; try again"), "spec.template")
    assert refusal(ApiError(403, "denied"), "spec.template") == "spec.template: denied"
