from fpfilters.batch import plugins


def test_help_lists_the_commands(run_cli):
    commands = [line.split()[0] for line in run_cli("--help").stdout.partition("Commands:\n")[2].splitlines()]
    assert commands[:6] == ["enhance", "extract", "assess", "fit", "evaluate", "demo"]


def test_plugin_commands_run_or_report_import_error(run_cli, monkeypatch):
    def greet(name: str):
        print("hello", name)

    def load_plugin(group, name):
        if name == "unavailable":
            raise ImportError("unavailable needs torch")
        return greet

    monkeypatch.setattr(plugins, "list_plugins", lambda group: ("greet", "unavailable"))
    monkeypatch.setattr(plugins, "load_plugin", load_plugin)
    assert run_cli("greet you").stdout == "hello you\n"
    result = run_cli("unavailable --steps 3")
    assert (result.exit_code, result.stderr) == (2, "error: unavailable needs torch\n")
