from support.examples import copy_example

PLAN = "examples/demo/todo_report.plan"


def test_it_saves_and_prints_every_note_and_does_so_again(cli):
    copy_example("demo", cli.folder)
    first, second = cli("run", PLAN), cli("run", PLAN)
    assert (first.status, second.status) == (0, 0)
    assert first.out == second.out == (cli.folder / "out/todo_report.md").read_text()
    assert "warning" not in first.err
    assert [line for line in first.out.splitlines() if line.startswith("##")] == [
        "## FIXME (2)",
        "## TODO (3)",
    ]
    assert "- `examples/demo/project/shop/stock.py:8` release the items if payment fails.\n" in first.out


def test_it_takes_another_folder_and_other_tags(cli):
    copy_example("demo", cli.folder)
    cli.write("src/a.c", "int n;\n// HACK: {{ stays }} as written\n")
    done = cli("run", PLAN, "--input", "folder=src", "--input", 'tags=["HACK", "XXX"]')
    assert done.out.endswith("## HACK (1)\n\n- `src/a.c:2` {{ stays }} as written\n\n## XXX (0)\n\nNone.\n")


def test_too_many_notes_give_no_partial_report(cli):
    copy_example("demo", cli.folder)
    cli.write("src/a.txt", "TODO: more\n" * 1001)
    (error,) = cli.json("run", PLAN, "--input", "folder=src")["errors"]
    assert error["message"] == "There are more than 1000 TODO notes."
    assert not (cli.folder / "out").exists()
