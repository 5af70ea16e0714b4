import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stowage.api.names import is_dns_label
from stowage.importers.naming import legal_name, legal_names
from stowage.importers.pods import escape, join_with_references
from tests.support.stacks import convert_service
from tests.unit.importers.nomad import jobs


@pytest.mark.parametrize(
    ("text", "name"), [("web", "web"), ("My_App", "my-app"), ("café.v2", "cafe-v2"), ("3d", "x-3d"), ("a--b", "a--b")]
)
def test_a_name_stays_recognisable(text, name):
    assert legal_name(text) == name


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("aA_-.1é日", max_size=4) | st.text("ab", min_size=60, max_size=70), max_size=12))
def test_names_are_legal_distinct_and_independent_of_order(texts):
    names = legal_names(texts)
    assert all(is_dns_label(name) and name[0].isalpha() for name in names.values())
    assert len(set(names.values())) == len(set(texts))
    assert names == legal_names(reversed(texts))
    assert all(names[text] == text for text in texts if is_dns_label(text) and text[0].isalpha())


def as_the_kubelet_expands(text):
    return re.sub(r"\$\$|\$\(X\)", lambda match: "$" if match[0] == "$$" else "value", text)


@settings(derandomize=True, deadline=None)
@given(*[st.lists(st.sampled_from(["$", "(", ")", "X", "$(X)", "{"])).map("".join)] * 2)
def test_text_survives_the_kubelet_also_beside_a_reference(before, after):
    assert as_the_kubelet_expands(escape(before)) == before
    assert as_the_kubelet_expands(join_with_references([before, "X", after])) == f"{before}value{after}"


@pytest.mark.parametrize(
    ("name", "is_refused"),
    [("Logging:Level", True), ("2FA", True), ("two words", True), ("Logging__Level", False), ("a.b-c", False)],
)
def test_a_variable_name_that_old_clusters_refuse_is_kept_with_a_warning(tmp_path, name, is_refused):
    job = jobs.convert(task=f'env = {{ "{name}" = "x" }}')
    stack = convert_service(tmp_path, f'environment: {{"{name}": x}}')

    for converted in (job, stack):
        assert converted.env[name] == "x"
        assert (f"1.30 and 1.31 refuse the variable name {name!r}" in "".join(converted.warnings)) == is_refused
