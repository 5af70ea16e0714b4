import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stowage.cli.docker.templates import render, render_rows
from stowage.errors import StowageError
from stowage.templating.go_template import Struct

DATA = {"Name": "web", "Labels": {"b": "2", "a.x": "1"}, "Placement": Struct(Constraints=["a==b"], Max=0), "Up": True}


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{.Name}}: {{ .Up }}", "web: true"),
        ("{{.Labels}}", "map[a.x:1 b:2]"),
        ("{{.Placement}}", "{[a==b] 0}"),
        ("{{json .Placement}}", '{"Constraints":["a==b"],"Max":0}'),
        ('{{index .Labels "a.x"}}{{index .Labels "}}"}}', "1"),
        ("{{range $k, $v := .Labels}}{{$k}}={{$v}} {{end}}", "a.x=1 b=2 "),
        ('{{if eq (len .Labels) 3}}three{{else}}{{.Name | upper | printf "%-4v|"}}{{end}}', "WEB |"),
        ('a {{- with .Placement -}} {{join .Constraints ","}}{{$.Name}}{{end}}', "aa==bweb"),
        ("{{/* c */}}{{$n := len .Labels}}{{if gt $n 2}}a{{else if and .Up .Name}}b{{end}}", "b"),
    ],
)
def test_a_template_prints_what_go_would(template, text):
    assert render(template, DATA) == text


def test_a_table_is_lined_up_under_its_headings():
    rows, headings = [{"Name": "longer", "Node": "a"}], {"Name": "NAME", "Node": "NODE"}
    assert render_rows(r"table {{.Name}}\t{{.Node}}", rows, headings) == ["NAME     NODE", "longer   a"]


@pytest.mark.parametrize(
    ("template", "message"),
    [("{{.Nmae}}", "did you mean Name"), ("{{.Name", "not closed"), ("{{if .Up}}", "no end"), ("{{f .}}", "not known")],
)
def test_a_wrong_template_names_its_fault(template, message):
    with pytest.raises(StowageError, match=message):
        render(template, DATA)


_PIECES = [*'.()|"$ 1', ".Name", ".Labels", "range ", "if ", "end", "else", "index ", "join ", ":=", "}}{{", "printf "]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(_PIECES)).map("".join))
def test_any_template_gives_text_or_a_message(action):
    try:
        outcome = render("{{" + action + "}}", DATA)
    except StowageError as error:
        outcome = error
    assert isinstance(outcome, str) or str(outcome).startswith("--format: ")
