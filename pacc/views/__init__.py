"""Ways to see a plan before it runs, while it runs and afterwards. None of them changes a run."""
