from support.examples import EXAMPLES


def test_every_plan_is_formatted(cli):
    assert cli("fmt", "--check", EXAMPLES) == (0, "", "")
