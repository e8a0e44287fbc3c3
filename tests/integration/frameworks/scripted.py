"""What a scripted model does, whichever framework it speaks for."""


class Script:
    """Follows a generator that yields tool calls, and is sent each one's result as the framework showed it."""

    def __init__(self, calls):
        self._calls = calls
        self.turns = 0
        self.finished = False

    def reply(self, offered, result):
        """The next call's name and arguments, or None. `offered` has each tool's description and parameters by name."""
        assert set(offered) == {"find_tools", "run_plan", "get_run"}
        description, parameters = offered["run_plan"]
        assert "step " in description, "The framework dropped the language's description."
        assert set(parameters["properties"]) == {"plan", "inputs", "request_id"}
        assert parameters["required"] == ["plan"]
        self.turns += 1
        try:
            return self._calls.send(result)
        except StopIteration:
            self.finished = True
            return None
